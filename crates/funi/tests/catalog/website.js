// Uses a built website as a reader would, from a server and from a folder, and prints the command that each offers.
// Usage: node website.js URL FOLDER. With SCREENSHOTS set to a folder, it saves each page there.
/* global document, window, getComputedStyle */
const assert = require("node:assert/strict");
const { execSync } = require("node:child_process");
const { chromium } = require("playwright-core");

const FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--no-first-run"];
const PAGES = ["index", "functions/acme", "functions/acme/greeter", "functions/funi/webhook-relay", "functions/funi/set-image"];

async function visit(browser, site, options, use) {
  const context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"], ...options });
  const page = await context.newPage();
  const faults = [];
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(site) || faults.push(`it loads ${request.url()}`));
  await use(page);
  assert.deepEqual(faults, []);
  await context.close();
}

async function findAndCopy(page, site) {
  const names = () => page.locator("#results a").allTextContents();
  await page.goto(`${site}/index.html`);
  const first = (await names()).length;
  await page.getByRole("button", { name: "Show more" }).click();
  assert.ok((await names()).length > first);
  assert.equal(await page.getByRole("status").textContent(), `${(await names()).length} entries`);
  await page.getByLabel("Search").pressSequentially("LABELS");
  assert.deepEqual((await names()).slice(0, 2), ["acme/require-labels", "funi/set-labels"]);
  await page.getByLabel("Search").fill("no such thing");
  assert.equal(await page.getByRole("status").textContent(), "No entries");
  await page.getByLabel("Search").fill("");
  await page.getByLabel("Tag").selectOption("webhook");
  assert.deepEqual(await names(), ["funi/alerts-to-chat", "funi/webhook-relay"]);
  await page.getByLabel("Tag").selectOption("");
  await page.getByLabel("Publisher").selectOption("acme");
  await page.getByLabel("Kind").selectOption("template");
  await page.waitForURL(/publisher=acme&kind=template/);
  await page.reload();
  assert.deepEqual(await names(), ["acme/greeter"]);
  assert.match(await page.locator("#results p").textContent(), /<img src=x/);

  await page.locator("#results a").click();
  await page.waitForLoadState();
  assert.match(await page.locator(".prose").textContent(), /<script>alert\(2\)<\/script>/);
  assert.match(await page.locator(".parameters").textContent(), /greetingstringHello<img/);
  assert.equal(await page.locator("main img, main script, a[href^=javascript]").count(), 0);
  await page.getByRole("button", { name: "Copy" }).first().click();
  console.log(await page.evaluate(() => navigator.clipboard.readText()));
}

async function look(page, site, device, colorScheme) {
  for (const name of PAGES) {
    await page.goto(`${site}/${name}.html`);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= window.innerWidth), `${name} is too wide`);
    const red = await page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)));
    assert.equal(red < 128, colorScheme === "dark");
    if (process.env.SCREENSHOTS) {
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name.split("/").pop()}-${device}-${colorScheme}.png`, fullPage: true });
    }
  }
}

async function main(url, folder) {
  const browser = await chromium.launch({ executablePath: execSync("command -v chromium").toString().trim(), args: FLAGS });
  try {
    for (const site of [url, `file://${folder}`]) await visit(browser, site, {}, (page) => findAndCopy(page, site));
    for (const [device, width] of [["desk", 1280], ["phone", 360]]) {
      for (const colorScheme of ["light", "dark"]) {
        await visit(browser, url, { viewport: { width, height: 800 }, colorScheme }, (page) => look(page, url, device, colorScheme));
      }
    }
  } finally {
    await browser.close();
  }
}

main(...process.argv.slice(2));
