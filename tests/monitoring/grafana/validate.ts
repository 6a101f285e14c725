// Checks dashboards against Grafana's types. Usage: validate DASHBOARD.json...

import { readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv";
import { createGenerator } from "ts-json-schema-generator";
import type { Dashboard, Panel } from "./model";

// Grafana's types leave these open, so a misspelling would pass.
const TYPES = ["stat", "table", "timeseries"];
const UNITS = ["bool", "bytes", "dateTimeAsIso", "none", "percentunit", "s", "short", "sishort"];
const TARGET_KEYS = ["refId", "expr", "instant", "range", "format", "legendFormat"];
const TRANSFORMATIONS = ["merge", "organize", "sortBy"];

const generator = createGenerator({
  path: join(__dirname, "../types.ts"),
  tsconfig: join(__dirname, "../tsconfig.json"),
  expose: "none",
  skipTypeCheck: true,
});
const validate = new Ajv({ strict: false }).compile(generator.createSchema("Parts"));

function against(parts: object): string[] {
  const errors = validate(parts) ? [] : (validate.errors ?? []);
  return errors.map(
    (error) => `${error.instancePath} ${error.message} ${JSON.stringify(error.params)}`,
  );
}

function unlisted(what: string, names: (string | undefined)[], known: string[]): string[] {
  return names.filter((name) => !known.includes(name ?? "")).map((name) => `${what} ${name}`);
}

function panelFaults({ type, options, fieldConfig, targets, transformations }: Panel): string[] {
  // An override is checked as the field that it would give.
  const overridden = fieldConfig.overrides.map(({ properties }) => {
    const field = structuredClone(fieldConfig.defaults);
    for (const { id, value } of properties) {
      const isCustom = id.startsWith("custom.");
      Object.assign(isCustom ? field.custom : field, { [id.replace(/^custom\./, "")]: value });
    }
    return field;
  });
  const fields = [fieldConfig.defaults, ...overridden];
  const units = fields.map(({ unit }) => unit);
  const steps = (transformations ?? []).map(({ id }) => id);
  return [
    ...unlisted("the panel type", [type], TYPES),
    ...unlisted("the unit", units, UNITS),
    ...unlisted("the query key", targets.flatMap(Object.keys), TARGET_KEYS),
    ...unlisted("the transformation", steps, TRANSFORMATIONS),
    ...against({ [`${type}Options`]: options }),
    ...fields.flatMap((field) =>
      against({ field, ...(field.custom && { [`${type}Custom`]: field.custom }) }),
    ),
  ];
}

function faults(text: string): string[] {
  const dashboard: Dashboard = JSON.parse(text);
  const ofPanels = dashboard.panels.flatMap((panel) =>
    panelFaults(panel).map((fault) => `${panel.title}: ${fault}`),
  );
  return [...against({ dashboard }), ...ofPanels];
}

// Each of these is put into each dashboard, to show that the check can fail.
const MISTAKES: [string, string][] = [
  ['"gridPos"', '"gridPosition"'],
  ['"timeseries"', '"time-series"'],
  ['"percentunit"', '"percentage"'],
  ['"legendFormat"', '"legend"'],
  ['"showHeader"', '"header"'],
  ['"drawStyle": "line"', '"drawStyle": "lines"'],
  ['"custom.width"', '"custom.wide"'],
];

const files = process.argv.slice(2);
process.exitCode = files.length > 0 ? 0 : 2;
for (const file of files) {
  const text = readFileSync(file, "utf8");
  const missed = MISTAKES.filter(([right, wrong]) => !faults(text.replace(right, wrong)).length);
  const found = [...faults(text), ...missed.map(([, wrong]) => `the check passes ${wrong}`)];
  console.log(`${file}: ${found.length > 0 ? found.join("\n  ") : "valid"}`);
  if (found.length > 0) process.exitCode = 1;
}
