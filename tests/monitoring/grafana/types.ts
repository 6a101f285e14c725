// Grafana's own types, from which validate.ts makes its schemas.

import type * as schema from "@grafana/schema";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as timeseries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

export interface Parts {
  dashboard?: schema.Dashboard;
  field?: schema.FieldConfig;
  statOptions?: stat.Options;
  tableOptions?: table.Options;
  tableCustom?: schema.TableFieldOptions;
  timeseriesOptions?: timeseries.Options;
  timeseriesCustom?: schema.GraphFieldConfig;
}
