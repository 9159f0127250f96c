#include "stoker/report/page.h"

namespace stoker::report {

// The six colours are the stages', in order. Neighbours differ in lightness as well as in hue.
Html page_style() {
  return Html::literal(R"css(
:root {
  color-scheme: light dark;
  --page: #f3f4f6; --card: #fff; --ink: #1a1f26; --soft: #57606c; --rule: #dfe3e8;
  --c0: #1f66b5; --c1: #2c96cf; --c2: #6b7280; --c3: #13936b; --c4: #a4459c; --c5: #d9730d;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #101317; --card: #1a1f26; --ink: #e8ebef; --soft: #a2acb9; --rule: #303842;
    --c0: #4d8fe0; --c1: #8fd3f7; --c2: #838d9b; --c3: #2fbf8f; --c4: #cf7ac8; --c5: #f2a24a;
  }
}
.c0 { --c: var(--c0); } .c1 { --c: var(--c1); } .c2 { --c: var(--c2); }
.c3 { --c: var(--c3); } .c4 { --c: var(--c4); } .c5 { --c: var(--c5); }

* { box-sizing: border-box; margin: 0; }
body {
  background: var(--page); color: var(--ink); padding: clamp(.5rem, 2vw, 1.5rem);
  font: 1rem/1.45 system-ui, sans-serif; print-color-adjust: exact;
}
main { display: flex; flex-wrap: wrap; gap: clamp(.5rem, 2vw, 1rem); max-width: 72rem; margin: auto; }
header, section {
  flex: 1 1 27rem; min-width: 0; padding: clamp(.9rem, 2.5vw, 1.4rem); break-inside: avoid;
  background: var(--card); border: 1px solid var(--rule); border-radius: .6rem;
}
section.half { display: flex; flex-direction: column; }
.wide { flex-basis: 100%; }
footer { padding: 1rem; text-align: center; }
h1 { font-size: clamp(1.5rem, 4vw, 2.1rem); line-height: 1.2; margin: .2rem 0 .5rem; }
h2 { font-size: 1.05rem; }
header h2 { margin: 1.2rem 0 .4rem; }
p, li, dd, code, small { overflow-wrap: anywhere; }
code, .command, .settings dt { font-family: ui-monospace, monospace; font-size: .875rem; }
.command, .caption, footer, dt, small, summary, thead { color: var(--soft); }
.caption, footer, summary, table, .legend, .facts, .settings, .figures dt { font-size: .875rem; }
.caption { margin-top: .15rem; }
.summary { font-size: 1.1rem; max-width: 52rem; }

.figures { display: flex; flex-wrap: wrap; gap: .5rem; margin-top: 1.1rem; }
.figures div { flex: 1 1 6.5rem; display: flex; flex-direction: column; justify-content: space-between; padding: .6rem .8rem; background: var(--page); border-radius: .4rem; }
.figures dd { white-space: nowrap; font-size: clamp(1.1rem, 3vw, 1.45rem); font-weight: 600; }
.remedies, .notes { padding-left: 1.3rem; max-width: 52rem; }
.remedies li + li, .notes li + li { margin-top: .5rem; }
.remedies code { padding: .15rem .4rem; background: var(--page); border: 1px solid var(--rule); border-radius: .3rem; user-select: all; }
.remedies p { margin-top: .2rem; }
.facts { display: flex; flex-wrap: wrap; gap: .2rem 1.6rem; margin-top: 1.2rem; padding-top: .8rem; border-top: 1px solid var(--rule); }
.facts div { display: flex; gap: .5rem; }
h3 { font-size: .95rem; margin: 1.2rem 0 0; }
.settings { columns: 19rem; column-gap: 2rem; margin-top: .7rem; }
.settings div { display: flex; justify-content: space-between; align-items: baseline; gap: 1rem; padding: .2rem 0; border-top: 1px solid var(--rule); break-inside: avoid; }
.settings dt { white-space: nowrap; }
.settings dd { text-align: right; }

table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .35rem 0 .35rem .5rem; text-align: right; font-weight: normal; }
th:first-child { padding-left: 0; text-align: left; }
tbody tr { border-top: 1px solid var(--rule); }
small { display: block; font-size: .8rem; }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(27rem, 100%), 1fr)); gap: .5rem 2.5rem; align-items: start; margin-top: .6rem; }
.stages td { white-space: nowrap; }
.share { width: 26%; text-align: left; }
.meter { height: .4rem; background: var(--page); border-radius: .2rem; overflow: hidden; }
.meter div { height: 100%; background: var(--c); }
.trials { margin-top: .6rem; }
.trials tr > :last-child { width: 34%; padding-left: 1rem; text-align: left; }
.strip { display: block; width: calc(100% - 4px); height: 1rem; overflow: visible; }
.strip rect { fill: var(--c0); opacity: .35; }
.chosen .strip rect { fill: var(--c3); opacity: .6; }
.strip circle { fill: var(--ink); opacity: .7; }
.tag { padding: 0 .4rem; border: 1px solid var(--c3); border-radius: .6rem; font-size: .8rem; white-space: nowrap; }

figure { min-width: 0; }
.half .caption { flex-grow: 1; }
.plot { padding: 1.1rem 1.3rem 1.7rem 3.7rem; }
.plot svg { overflow: visible; }
.plot > svg { display: block; width: 100%; height: 9.5rem; }
.pair .plot > svg { height: 13rem; }
.plot text { fill: var(--soft); font-size: .75rem; }
.x { text-anchor: middle; }
.y { text-anchor: end; }
.grid { stroke: var(--rule); }
.line { fill: none; stroke: var(--c); stroke-width: 2; stroke-linejoin: round; vector-effect: non-scaling-stroke; }
.line.dashed { stroke-dasharray: 5 4; }
.shade { fill: var(--c); opacity: .14; }
.solid { fill: var(--c); }
.hover { fill: var(--ink); opacity: 0; }
.hover:hover { opacity: .12; }
.legend { display: flex; flex-wrap: wrap; gap: .1rem .9rem; margin-top: .4rem; padding: 0; list-style: none; }
.key { display: inline-block; width: .7rem; height: .7rem; margin-right: .35rem; border-radius: .15rem; background: var(--c); }
.key.dashed { background: none; border: 2px dashed var(--c); }
summary { width: fit-content; padding: .2rem 0; cursor: pointer; }
.scroll { max-height: 16rem; overflow: auto; white-space: nowrap; }
@media (max-width: 30rem) {
  .stages small { display: none; }
  .stages td { white-space: normal; }
  .trials tr > :last-child { width: 24%; padding-left: .5rem; }
}
)css");
}

}  // namespace stoker::report
