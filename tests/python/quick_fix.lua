-- Waits for a diagnostic in the open file, applies the first quick fix, waits for the diagnostic to clear, and saves.

local function wait_for(what, condition)
  assert(vim.wait(50000, condition, 20), "timed out waiting for " .. what)
end

local function main()
  local client = vim.lsp.start_client({ name = "tensorproof", cmd = { vim.env.TENSORPROOF, "lsp" } })
  vim.lsp.buf_attach_client(0, client)
  wait_for("a diagnostic", function()
    return #vim.diagnostic.get(0) > 0
  end)
  local found = vim.diagnostic.get(0)[1]
  local marked = vim.fn.getline(found.lnum + 1):sub(found.col + 1, found.end_col)

  vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
  vim.ui.select = function(actions, _, choose)
    choose(actions[1], 1)
  end
  vim.lsp.buf.code_action()
  wait_for("the diagnostic to clear", function()
    return #vim.diagnostic.get(0) == 0
  end)
  vim.cmd("silent write")
  io.stdout:write(vim.fn.json_encode({ marked = marked, message = found.message }))
end

local succeeded, failure = pcall(main)
if not succeeded then
  io.stderr:write(failure)
end
vim.cmd(succeeded and "qall!" or "cquit")
