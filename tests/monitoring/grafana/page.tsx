// Lays a dashboard's panels out with Grafana's components and theme.

import "uplot/dist/uPlot.min.css";
import type { DataFrame, TimeRange } from "@grafana/data";
import type { JSX } from "react";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import { frames } from "./frames";
import type { Answered, Panel } from "./model";
import type { Parts } from "./types";

const data: typeof import("@grafana/data") = require("@grafana/data");
const ui: typeof import("@grafana/ui") = require("@grafana/ui");

const theme = data.createTheme();
const [ROW, GAP, HEADING] = [38, 8, 44];

interface Props {
  panel: Panel;
  series: DataFrame[];
  range: TimeRange;
  width: number;
  height: number;
}

function Stat({ panel, series, width, height }: Props): JSX.Element {
  const options = panel.options as Required<Parts>["statOptions"];
  const values = data.getFieldDisplayValues({
    data: series,
    reduceOptions: options.reduceOptions,
    fieldConfig: panel.fieldConfig,
    replaceVariables: (text) => text,
    theme,
  });
  return (
    <div style={{ display: "flex" }}>
      {values.map(({ display }) => (
        <ui.BigValue
          key={display.title}
          value={display}
          width={width / values.length}
          height={height}
          count={values.length}
          colorMode={options.colorMode}
          graphMode={options.graphMode}
          textMode={options.textMode}
          theme={theme}
        />
      ))}
    </div>
  );
}

function Content(props: Props): JSX.Element {
  const { panel, series, range, width, height } = props;
  if (series.every((frame) => frame.length === 0)) {
    const style = { height, display: "grid", placeItems: "center", opacity: 0.6 };
    return <div style={style}>{panel.fieldConfig.defaults.noValue ?? "No data"}</div>;
  }
  if (panel.type === "stat") return <Stat {...props} />;
  if (panel.type === "table") {
    const { cellHeight } = panel.options as Required<Parts>["tableOptions"];
    return <ui.Table data={series[0]} width={width} height={height} cellHeight={cellHeight} />;
  }
  const { legend } = panel.options as Required<Parts>["timeseriesOptions"];
  const shared = { width, height, legend };
  return <ui.TimeSeries frames={series} timeRange={range} timeZone="utc" {...shared} />;
}

async function draw({ heading, from, to, step, panels }: Answered): Promise<void> {
  const ends = { from: data.dateTime(from * 1000), to: data.dateTime(to * 1000) };
  const range = { ...ends, raw: ends };
  const column = (window.innerWidth - GAP) / 24;
  const boxes = panels.map(async ({ panel, answers }) => {
    const { x, y, w, h } = panel.gridPos;
    const series = await frames(panel, answers, step, theme);
    const [left, top] = [GAP + x * column, HEADING + y * ROW];
    const padding = panel.type === "timeseries" ? "md" : "none";
    const size = { width: w * column - GAP, height: h * ROW - GAP };
    return (
      <div key={panel.id} data-panel style={{ position: "absolute", left, top }}>
        <ui.PanelChrome title={panel.title} padding={padding} {...size}>
          {(width: number, height: number) => (
            <Content {...{ panel, series, range, width, height }} />
          )}
        </ui.PanelChrome>
      </div>
    );
  });
  const rows = Math.max(...panels.map(({ panel }) => panel.gridPos.y + panel.gridPos.h));
  const page = (
    <data.ThemeContext.Provider value={theme}>
      <ui.GlobalStyles />
      <div style={{ height: HEADING + rows * ROW, padding: 12 }}>
        {heading} · a preview, drawn with Grafana's components outside Grafana
        {await Promise.all(boxes)}
      </div>
    </data.ThemeContext.Provider>
  );
  const root = createRoot(document.body.appendChild(document.createElement("div")));
  flushSync(() => root.render(page));
  // A graph first measures its legend, and is drawn a few frames later.
  for (let frame = 0; frame < 20; frame++) await new Promise(requestAnimationFrame);
}

Object.assign(window, { draw });
