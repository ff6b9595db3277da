#include "runner/report/page/document.h"

namespace gpurun::page {

Html style_sheet() {
  return html(R"css(
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --edge: #e3e6eb; --rule: #eceef2; --wash: #f0f2f6;
  --ink: #161b26; --soft: #4a5365; --faint: #687184; --on-fill: #fff;
  --blue: #2f5fe0; --grey: #98a2b6; --teal: #0d9488; --amber: #d9820b; --violet: #9454d9;
  --rose: #d9486e; --good: #15794a; --warn: #96590a; --bad: #c22b35;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0e1117; --card: #161a22; --edge: #272d39; --rule: #222834; --wash: #222834;
    --ink: #e9ecf2; --soft: #b0b8c8; --faint: #8a94a8; --on-fill: #0e1117;
    --blue: #7ba0ff; --grey: #667188; --teal: #3cc9b8; --amber: #f2ad4b; --violet: #bb8df2;
    --rose: #f27f9d; --good: #5ad196; --warn: #f2ba66; --bad: #ff8a8f;
  }
}
* { box-sizing: border-box; margin: 0; padding: 0; }
body {
  background: var(--page); color: var(--ink); -webkit-text-size-adjust: 100%;
  font: 14px/1.5 Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif;
}
main { max-width: 1080px; margin: auto; padding: 36px 32px 40px; overflow-wrap: anywhere; }
code, pre { font: 12.5px/1.65 ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace; }
pre { white-space: pre-wrap; }
#job pre { white-space: pre; overflow-x: auto; }
pre span { color: var(--faint); }
small { color: var(--faint); font-size: 12.5px; font-weight: 400; letter-spacing: 0; }
strong, b { font-weight: 600; }
a { color: inherit; text-decoration-color: var(--grey); text-underline-offset: 3px; }
footer { margin-top: 36px; color: var(--faint); font-size: 12.5px; }

.place { color: var(--faint); font-size: 13px; }
.place b { color: var(--ink); margin-right: 10px; padding-right: 10px; border-right: 1px solid var(--grey); }
.title { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 8px; margin: 18px 0 8px; }
h1 { font-size: 32px; line-height: 1.2; font-weight: 650; letter-spacing: -.022em; margin-right: 6px; }
.lead { font-size: 17px; letter-spacing: -.006em; }
.verdict { color: var(--soft); margin-top: 6px; max-width: 820px; }
.verdict code { display: inline-block; background: var(--card); border: 1px solid var(--edge); border-radius: 6px; padding: 2px 8px; margin-top: 4px; }
.verdict b { color: var(--ink); }
.status, .flag {
  --tone: var(--faint); display: inline-block; padding: 2px 10px; border-radius: 99px; white-space: nowrap;
  font-size: 12.5px; font-weight: 550; text-decoration: none; color: var(--tone);
  background: color-mix(in srgb, var(--tone) 12%, transparent);
}
.status::before { content: ""; display: inline-block; width: 6px; height: 6px; margin: 0 6px 1px 0; border-radius: 50%; background: currentColor; }
[data-status=finished], .flag.calm { --tone: var(--good); }
[data-status=running], [data-status=waiting] { --tone: var(--blue); }
[data-status=failed], .flag.error { --tone: var(--bad); }
[data-status=stopped], [data-status=interrupted], .flag.fallback, .flag.restart, .flag.warning { --tone: var(--warn); }
.failure {
  margin-top: 18px; padding: 14px 18px; border-radius: 12px; display: grid; gap: 6px;
  border: 1px solid color-mix(in srgb, var(--bad) 35%, transparent); background: color-mix(in srgb, var(--bad) 6%, var(--card));
}
.failure strong { color: var(--bad); }
.progress { margin-top: 16px; }
.progress .meter { display: flex; }
.progress .meter i { flex: 1; height: 8px; background: var(--edge); }

.card, .tiles { background: var(--card); border: 1px solid var(--edge); border-radius: 12px; min-width: 0; }
.card { padding: 18px 20px; }
.answer { display: grid; grid-template-columns: auto minmax(0, 1fr); gap: 10px 18px; margin: 0; }
.answer dt { font-weight: 600; }
.answer dd { margin: 0; white-space: pre-wrap; overflow-wrap: anywhere; }
section > .card + .card { margin-top: 14px; }
.cards { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); gap: 14px; }
.cards > :last-child:nth-child(odd) { grid-column: 1 / -1; }
@media (min-width: 980px) {
  #curves .cards:has(> :nth-child(3):last-child) { grid-template-columns: repeat(3, minmax(0, 1fr)); }
  #curves .cards > :nth-child(3):last-child { grid-column: auto; }
}
.tiles { display: flex; flex-wrap: wrap; margin-top: 24px; overflow: hidden; }
.tiles div { flex: 1 1 140px; padding: 16px 20px; box-shadow: -1px -1px 0 var(--edge), -1px 0 0 var(--edge), 0 -1px 0 var(--edge); }
dt { color: var(--soft); font-size: 13px; }
.tiles dd { font-size: 28px; line-height: 1.35; font-weight: 600; letter-spacing: -.02em; }
.tiles small { display: block; }
section { margin-top: 38px; }
.heading { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 12px; margin-bottom: 12px; }
.heading p { color: var(--faint); font-size: 13px; }
.card .heading { justify-content: space-between; }
.card .heading p { display: flex; flex-wrap: wrap; gap: 0 14px; font-size: 12.5px; }
h2 { font-size: 18px; font-weight: 620; letter-spacing: -.012em; }
h3 { font-size: 14px; font-weight: 600; }
h3 small { margin-left: 4px; }

.validation, .test, .first, .compute { --colour: var(--blue); }
.train, .rest, .startup { --colour: var(--grey); }
.second, .evaluation { --colour: var(--teal); }
.third, .input { --colour: var(--amber); }
.fourth, .communication { --colour: var(--violet); }
.checkpoint { --colour: var(--rose); }
.other { --colour: var(--edge); }
.key::before { content: ""; display: inline-block; width: 8px; height: 8px; margin-right: 6px; border-radius: 50%; background: var(--colour); }

.plot { height: 236px; padding: 14px 8px 38px 46px; }
.plot.cloud { height: 330px; }
.plot.shares { height: 350px; padding: 26px 16px 38px 46px; }
.plot svg { display: block; width: 100%; height: 100%; overflow: visible; }
.plot text { fill: var(--faint); font-size: 11.5px; text-anchor: middle; font-variant-numeric: tabular-nums; }
.plot text.y { text-anchor: end; dominant-baseline: central; }
.plot text.side { text-anchor: start; }
.plot .rule { stroke: var(--rule); shape-rendering: crispEdges; }
.plot .guide { stroke: var(--grey); stroke-dasharray: 3 4; }
.plot polyline { fill: none; stroke: var(--colour); stroke-width: 2; stroke-linejoin: round; stroke-linecap: round; vector-effect: non-scaling-stroke; }
.plot circle { fill: var(--colour); }
.plot .rest { opacity: .6; }
.plot .rest polyline { stroke-width: 1.25; }
.cloud circle { opacity: .5; }
.calibration polyline { stroke-width: 1; opacity: .45; }
.plot rect { fill: var(--ink); opacity: 0; }
.plot rect:hover { opacity: .05; }

.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
th { color: var(--faint); font-size: 12.5px; font-weight: 500; }
th.l, th.r, td.l, td.r { padding: 7px 10px; text-align: left; }
th.l, th.r { padding-top: 0; }
td.l, td.r { border-top: 1px solid var(--rule); }
th.r, td.r { text-align: right; white-space: nowrap; }
tr > :is(.l, .r):first-child { padding-left: 0; }
tr > :is(.l, .r):last-child { padding-right: 0; }
.stacks td { padding-block: 10px; }
tbody tr:last-child :is(.l, .r) { padding-bottom: 0; }
.label { display: none; }
.two small { display: block; }
.two .key { white-space: nowrap; }
.two .key + small { padding-left: 14px; }
.meter { display: inline-flex; vertical-align: top; align-items: center; gap: 10px; white-space: nowrap; }
.meter i { width: 60px; height: 5px; border-radius: 9px; background: var(--wash); overflow: hidden; }
.meter b { display: block; height: 100%; min-width: 2px; border-radius: 9px; background: var(--blue); }
.importance { display: grid; grid-template-columns: fit-content(40%) minmax(0, 1fr); align-items: center; gap: 5px 14px; font-variant-numeric: tabular-nums; }
.importance dt { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.importance .meter { display: flex; }
.importance .meter i { flex: 1; height: 10px; border-radius: 3px; }
.importance .meter b { border-radius: 3px; }
.importance .meter span { min-width: 56px; text-align: right; }

.matrix { border-collapse: separate; border-spacing: 3px; }
.matrix th { color: var(--soft); }
.matrix th span { display: inline-block; max-width: 96px; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; vertical-align: bottom; }
.matrix th[scope=row] { width: 1%; padding-right: 7px; text-align: right; }
.matrix tbody td {
  width: 10%; height: 54px; border-radius: 6px; text-align: center;
  background: color-mix(in srgb, var(--colour) calc(var(--fill) * 100%), var(--card));
}
.matrix .hit { --colour: var(--blue); }
.matrix .miss { --colour: var(--amber); }
.matrix tbody .none { color: var(--grey); background: color-mix(in srgb, var(--wash) 55%, transparent); }
.matrix .full { color: var(--on-fill); font-weight: 600; }
.matrix.dense { border-spacing: 2px; font-size: 11px; }
.matrix.dense tbody td { width: 6%; height: 30px; min-width: 21px; border-radius: 4px; }
.matrix.upright thead th { vertical-align: bottom; padding-bottom: 4px; }
.matrix.upright thead span { writing-mode: vertical-rl; rotate: 180deg; max-height: 84px; }

.bar { display: flex; gap: 2px; height: 22px; margin: 2px 0 16px; border-radius: 6px; overflow: hidden; }
.bar i { background: var(--colour); }
.parts { display: grid; grid-template-columns: repeat(auto-fit, minmax(126px, 1fr)); gap: 10px 8px; }
.parts dd { padding-left: 14px; font-size: 16px; font-weight: 600; }
.parts small { margin-left: 7px; }

.events { list-style: none; }
.events li { display: grid; grid-template-columns: 84px minmax(0, 1fr); align-items: baseline; justify-items: start; gap: 4px 10px; }
.events li + li { margin-top: 11px; padding-top: 11px; border-top: 1px solid var(--rule); }
.events p { white-space: pre-line; }
.events code, .failure code { padding: 1px 4px; border-radius: 4px; background: var(--wash); font-size: 12px; }
.events small { display: block; font-size: 13px; }

@media (max-width: 760px) {
  main { padding: 22px 14px 28px; }
  h1 { font-size: 26px; }
  .lead { font-size: 16px; }
  .card { padding: 14px; }
  .cards, .events li { grid-template-columns: minmax(0, 1fr); }
  .tiles div { padding: 12px 14px; }
  .tiles dd { font-size: 23px; }
  section { margin-top: 30px; }
  .plot { height: 212px; }
  .plain .meter i, .stacks thead { display: none; }
  .matrix.dense { font-size: 9.5px; border-spacing: 1px; }
  .matrix.dense th { font-size: 11px; }
  .matrix.dense th span { max-width: 62px; }
  .stacks, .stacks tbody, .stacks tr { display: block; }
  .stacks tr + tr { margin-top: 12px; padding-top: 12px; border-top: 1px solid var(--rule); }
  .stacks tr td:is(.l, .r) { display: flex; align-items: center; justify-content: space-between; gap: 12px; padding: 2px 0; border: 0; overflow-wrap: anywhere; }
  .stacks td + td .label { display: block; color: var(--faint); font-size: 13px; }
  .stacks .meter { flex-direction: row-reverse; }
}
@media print {
  * { print-color-adjust: exact; }
  .card { break-inside: avoid; }
}
)css");
}

}  // namespace gpurun::page
