// The same application on Dapr's SDK for HTTP, wired from FUNC_CONTEXT as OpenFunction's Node framework does it.
const { DaprServer, DaprPubSubStatusEnum: Status } = require("@dapr/dapr");

const { port, inputs, outputs } = JSON.parse(process.env.FUNC_CONTEXT);
const server = new DaprServer({ serverHost: process.env.HOST, serverPort: port });
const retried = new Set();

async function onMessage(data) {
  if (data === "drop") return Status.DROP;
  if (!retried.has(JSON.stringify(data))) {
    retried.add(JSON.stringify(data));
    return Status.RETRY;
  }
  const { error } = await server.client.pubsub.publish("bus", "undeclared", "x");
  const refusal = error.message.includes("403") ? "PERMISSION_DENIED" : error.message;
  await server.client.pubsub.publish(outputs.out.componentName, outputs.out.uri, [data, refusal]);
  return Status.SUCCESS;
}

async function main() {
  await server.pubsub.subscribeWithOptions(inputs.own.componentName, inputs.own.uri, {
    callback: onMessage,
    deadLetterTopic: "dead",
  });
  await server.binding.receive(inputs.tick.componentName, async () => {
    console.log("tick", await server.client.binding.send("api", "post", "echoed", { path: "echo" }), 200);
  });
  await server.start();
}

main();
