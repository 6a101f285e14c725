// The part of Grafana's dashboard model that our dashboards use.

import type { DataTransformerConfig, FieldConfigSource } from "@grafana/data";

export interface Target {
  refId: string;
  expr: string;
  instant: boolean;
  range: boolean;
  format?: "table";
  legendFormat?: string;
}

export interface Panel {
  id: number;
  type: "stat" | "table" | "timeseries";
  title: string;
  gridPos: { x: number; y: number; w: number; h: number };
  targets: Target[];
  fieldConfig: FieldConfigSource;
  options: unknown;
  transformations?: DataTransformerConfig[];
}

export interface Dashboard {
  title: string;
  panels: Panel[];
}

/** One series of an answer from Prometheus. */
export interface Series {
  metric: Record<string, string>;
  value?: [number, string];
  values?: [number, string][];
}

/** A dashboard with the answer to each query of each panel. Times are Unix seconds. */
export interface Answered {
  heading: string;
  from: number;
  to: number;
  step: number;
  panels: { panel: Panel; answers: Series[][] }[];
}
