// From Prometheus's answers to a panel's data. The first step stands in for Grafana's data source.
// The transformations and the overrides are then applied by Grafana's own code.

import type { DataFrame, FieldConfigPropertyItem, GrafanaTheme2 } from "@grafana/data";
import type { Panel, Series, Target } from "./model";

// Bundled as ES modules, Grafana's packages end in React error 130.
const data: typeof import("@grafana/data") = require("@grafana/data");

data.standardTransformersRegistry.setInit(() => {
  const { mergeTransformer, organizeFieldsTransformer, sortByTransformer } =
    data.standardTransformers;
  return [mergeTransformer, organizeFieldsTransformer, sortByTransformer].map((transformer) => ({
    id: transformer.id,
    name: transformer.name,
    transformation: async () => transformer,
    editor: () => null,
    imageDark: "",
    imageLight: "",
  }));
});

function table(series: Series[], valueName: string): DataFrame {
  const labels = [...new Set(series.flatMap(({ metric }) => Object.keys(metric)))].sort();
  const [times, values] = [0, 1].map((part) => series.map(({ value }) => Number(value?.[part])));
  const fields = [
    { name: "Time", type: data.FieldType.time, values: times },
    ...labels.map((name) => ({
      name,
      type: data.FieldType.string,
      values: series.map(({ metric }) => metric[name] ?? ""),
    })),
    { name: valueName, type: data.FieldType.number, values },
  ];
  return data.createDataFrame({ fields });
}

function line({ metric, value, values }: Series, target: Target, step: number): DataFrame {
  const points = (values ?? (value ? [value] : [])).flatMap(([at, amount], index, all) => {
    const isBeforeGap = (all[index + 1]?.[0] ?? at) > at + step;
    return [[at, Number(amount)], ...(isBeforeGap ? [[at + step, null]] : [])];
  });
  const displayNameFromDS = target.legendFormat?.replace(/{{(\w+)}}/g, (_, name) => metric[name]);
  const fields = [
    { name: "Time", type: data.FieldType.time, values: points.map(([at]) => Number(at) * 1000) },
    {
      name: "Value",
      type: data.FieldType.number,
      config: { displayNameFromDS },
      values: points.map(([, amount]) => amount),
    },
  ];
  return data.createDataFrame({ fields });
}

/** Grafana's application registers the settings of fields, so the panel's are registered here. */
function registry({ fieldConfig: { defaults, overrides } }: Panel) {
  const ids = new Set([
    ...Object.keys(defaults).filter((id) => id !== "custom"),
    ...Object.keys(defaults.custom ?? {}).map((id) => `custom.${id}`),
    ...overrides.flatMap(({ properties }) => properties.map(({ id }) => id)),
  ]);
  const item = (id: string): FieldConfigPropertyItem => ({
    id,
    name: id,
    path: id.replace(/^custom\./, ""),
    isCustom: id.startsWith("custom."),
    editor: () => null,
    override: () => null,
    process: (value) => value,
    shouldApply: (field) => field.type !== data.FieldType.time,
  });
  return new data.FieldConfigOptionsRegistry(() => [...ids].map(item));
}

export async function frames(
  panel: Panel,
  answers: Series[][],
  step: number,
  theme: GrafanaTheme2,
): Promise<DataFrame[]> {
  const raw = panel.targets.flatMap((target, index) =>
    target.format === "table"
      ? [table(answers[index], answers.length > 1 ? `Value #${target.refId}` : "Value")]
      : answers[index].map((series) => line(series, target, step)),
  );
  const transformed = await new Promise<DataFrame[]>((next, error) =>
    data.transformDataFrame(panel.transformations ?? [], raw).subscribe({ next, error }),
  );
  return data.applyFieldOverrides({
    data: transformed,
    fieldConfig: panel.fieldConfig,
    fieldConfigRegistry: registry(panel),
    replaceVariables: (text) => text,
    theme,
  });
}
