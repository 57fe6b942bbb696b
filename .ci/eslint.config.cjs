const globals = require("globals");

const pages = ["crates/control/dashboard/*.js", "crates/catalog/assets/*.js"];

module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: { sourceType: "commonjs", globals: globals.node }, ignores: pages },
  { languageOptions: { globals: globals.browser }, files: pages },
];
