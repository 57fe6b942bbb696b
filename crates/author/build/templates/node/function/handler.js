"use strict";

// `event` has method, path, query, headers and body. A stream or an async generator is streamed.
module.exports = async (event, context) => {
  const name = event.query.name ?? "world";
  return context.status(200).succeed(`Hello, ${name}!\n`);
};
