-- Reads the hints of the open file, applies the first quick fix on each line that FIX_LINES names, and saves.
-- It prints what it saw before and after, as JSON.

local published = 0

local function wait_for_diagnostics(since)
  local has_arrived = function()
    return published > since
  end
  assert(vim.wait(50000, has_arrived, 10), "timed out waiting for diagnostics")
end

-- Neovim shows hints itself only from 0.10 on.
local function hints()
  local range = { start = { line = 0, character = 0 }, ["end"] = { line = vim.fn.line("$"), character = 0 } }
  local params = { textDocument = vim.lsp.util.make_text_document_params(), range = range }
  local _, reply = next(vim.lsp.buf_request_sync(0, "textDocument/inlayHint", params, 50000))
  return vim.tbl_map(function(hint)
    return { line = hint.position.line + 1, label = hint.label }
  end, reply.result)
end

local function seen()
  local diagnostics = vim.tbl_map(function(found)
    return { marked = vim.fn.getline(found.lnum + 1):sub(found.col + 1, found.end_col), message = found.message }
  end, vim.diagnostic.get(0))
  return { diagnostics = diagnostics, hints = hints() }
end

local function main()
  local function on_diagnostics(...)
    vim.lsp.diagnostic.on_publish_diagnostics(...)
    published = published + 1
  end
  local handlers = { ["textDocument/publishDiagnostics"] = on_diagnostics }
  local client = vim.lsp.start_client({ name = "tensorproof", cmd = { vim.env.TENSORPROOF, "lsp" }, handlers = handlers })
  vim.lsp.buf_attach_client(0, client)
  wait_for_diagnostics(0)
  local before = seen()

  vim.ui.select = function(actions, _, choose)
    choose(actions[1], 1)
  end
  for line in (vim.env.FIX_LINES or ""):gmatch("%d+") do
    vim.api.nvim_win_set_cursor(0, { tonumber(line), 0 })
    local since = published
    vim.lsp.buf.code_action()
    wait_for_diagnostics(since)
  end
  vim.cmd("silent write")
  io.stdout:write(vim.fn.json_encode({ before, seen() }))
end

local succeeded, failure = pcall(main)
if not succeeded then
  io.stderr:write(failure)
end
vim.cmd(succeeded and "qall!" or "cquit")
