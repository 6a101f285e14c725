// Draws a dashboard from a Prometheus, saves the picture and prints each panel's text as JSON.
// Usage: preview-dashboard PROMETHEUS_URL DASHBOARD.json PICTURE.png [minutes=N] [VARIABLE=VALUE]...

import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import type { Answered, Dashboard, Series, Target } from "./model";

const [url, file, picture, ...settings] = process.argv.slice(2);
const variables: Record<string, string> = Object.fromEntries(
  settings.map((setting) => setting.split(/=(.*)/s)),
);
const span = Number(variables.minutes ?? 5) * 60;
const to = Math.floor(Date.now() / 1000);
const [from, step] = [to - span, Math.ceil(span / 300)];

async function ask({ expr, instant }: Target): Promise<Series[]> {
  const query = expr
    .replace(/"\$(cluster|node)"/g, (_, name) => JSON.stringify(variables[name] ?? ""))
    .replaceAll("$pool", variables.pool ?? ".*")
    .replaceAll("$__range", `${span}s`);
  const times = instant ? `query?time=${to}` : `query_range?start=${from}&end=${to}&step=${step}`;
  const response = await fetch(`${url}/api/v1/${times}&query=${encodeURIComponent(query)}`);
  if (!response.ok) throw new Error(`${query}: ${await response.text()}`);
  return (await response.json()).data.result;
}

async function main(): Promise<void> {
  const dashboard: Dashboard = JSON.parse(readFileSync(file, "utf8"));
  const heading = `${dashboard.title} ${variables.node ?? ""}`;
  const answered: Answered = { heading, from, to, step, panels: [] };
  for (const panel of dashboard.panels) {
    answered.panels.push({ panel, answers: await Promise.all(panel.targets.map(ask)) });
  }

  const paths = (process.env.PATH ?? "").split(delimiter).map((path) => join(path, "chromium"));
  const browser = await chromium.launch({ executablePath: paths.find(existsSync) });
  try {
    const page = await browser.newPage({ viewport: { width: 1600, height: 900 }, offline: true });
    const errors: Error[] = [];
    page.on("pageerror", (error) => errors.push(error));
    // Grafana's code uses local storage, which a page has only if it has an origin.
    await page.route("**", (route) =>
      route.request().isNavigationRequest()
        ? route.fulfill({ contentType: "text/html", body: "<!doctype html><meta charset=utf-8>" })
        : route.abort(),
    );
    await page.goto("http://localhost/");
    await page.addStyleTag({ path: join(__dirname, "page.css") });
    await page.addScriptTag({ path: join(__dirname, "page.js") });
    await page.evaluate(`draw(${JSON.stringify(answered)})`);
    await page.screenshot({ path: picture, fullPage: true });
    if (errors.length > 0) throw new AggregateError(errors);
    const texts = await page.locator("[data-panel]").allInnerTexts();
    const panels = texts.map((text, index) => [dashboard.panels[index].title, text]);
    console.log(JSON.stringify(Object.fromEntries(panels)));
  } finally {
    await browser.close();
  }
}

main().catch((error: unknown) => {
  console.error(error);
  process.exitCode = 1;
});
