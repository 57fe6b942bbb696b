const globals = require("globals");

const pages = ["crates/serve/api/dashboard/*.js", "crates/author/catalog/assets/*.js"];

module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: { sourceType: "commonjs", globals: globals.node }, ignores: pages },
  { languageOptions: { globals: globals.browser }, files: pages },
];
