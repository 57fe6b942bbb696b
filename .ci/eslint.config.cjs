const globals = require("globals");

module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: { sourceType: "commonjs", globals: globals.node }, ignores: ["crates/control/dashboard/*"] },
  { languageOptions: { globals: globals.browser }, files: ["crates/control/dashboard/*.js"] },
];
