"use strict";

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function restart() {
  await deactivate();
  const settings = vscode.workspace.getConfiguration("tensorproof");
  const command = settings.get("path");
  const patterns = ["**/*.contract.toml", "**/*.onnxtxt", "**/*.smt2", settings.get("cFiles")].filter(Boolean);
  const documentSelector = patterns.map((pattern) => ({ scheme: "file", pattern }));
  client = new LanguageClient("tensorproof", { command, args: ["lsp"] }, { documentSelector });
  try {
    await client.start();
  } catch (error) {
    const advice = "Install it, or set tensorproof.path.";
    vscode.window.showErrorMessage(`Cannot run ${command}: ${error.message ?? error}. ${advice}`);
  }
}

async function activate(context) {
  context.subscriptions.push(
    vscode.commands.registerCommand("tensorproof.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("tensorproof") && restart()),
  );
  await restart();
}

async function deactivate() {
  if (client?.isRunning()) await client.stop();
}

module.exports = { activate, deactivate };
