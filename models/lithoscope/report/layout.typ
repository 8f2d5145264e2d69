// The sheet and the PDF. `findings.py` gives the words and the pictures; this only places them.
#let data = json(bytes(sys.inputs.data))
#let sheet = sys.inputs.format == "png"

// On a screen the surround is dark and neutral, since colour is evidence.
#let (ink, muted, faint, paper) = (if sheet { (240, 170, 60, 22) } else { (0, 85, 222, 255) }).map(luma)
#let (yellow, salmon) = (rgb("#ffc400"), rgb("#ff8070"))
#let marks = (mark: luma(240), region: rgb("#6edcff"), part: yellow, rejected: salmon)
#let (inks, fills) = if sheet { ((ok: ink, uncertain: yellow, rejected: salmon),) * 2 } else {(
  (ok: rgb("#14532d"), uncertain: rgb("#8a4b00"), rejected: rgb("#8f1d1d")),
  (ok: rgb("#bfe3c9"), uncertain: rgb("#ffe29a"), rejected: rgb("#f5c6c6")),
)}
#let rule = 0.5pt + faint
#let edge = 14pt  // the sheet's margin

#set document(title: data.title)
#set page(fill: paper, ..if sheet { (width: 640pt, height: auto, margin: edge) } else {(
  paper: "a4",
  margin: (x: 15mm, top: 12mm, bottom: 16mm),
  footer: context text(8pt, muted)[#data.model #h(1fr) Page #counter(page).display("1 of 1", both: true)],
)})
// Arabic is joined only within one font, and that of the extra has all its letters.
#set text(if sheet { 10pt } else { 9pt }, ink, ligatures: false, font: (
  (name: "IBM Plex Sans Arabic", covers: regex("[\\p{scx=Arabic}\\u{200c}\\u{200d}]")),
  "DejaVu Sans",
))
#set par(leading: 0.5em, spacing: 0.8em)
#set block(spacing: 0.9em)
// A word that is wider than its column would run over it, so it gets places to break.
#show regex("\\S{20,}"): word => context {
  if measure(word).width < 24em.to-absolute() { word } else { word.text.clusters().chunks(4).map(array.join).join(box()) }
}

#let small(words) = text(0.82em, muted, words)
#let paragraphs(texts) = texts.map(par).join()
#let banner(words, ..look) = block(width: 100%, inset: 6pt, fill: yellow, ..look, text(black, strong(words)))
#let section(body) = block(width: 100%, breakable: false, stroke: (top: rule), inset: (top: 6pt), body)
#let badge(words, fill: marks.mark) = box(fill: fill, inset: 2pt, text(8pt, black, strong(words)))
#let bar(length, fill) = box(width: length, height: 5pt, fill: fill)

// Boxes often coincide, so a badge takes the first corner of its own that is clear of earlier badges.
#let badges(figure) = context {
  let taken = ()
  for one in figure.boxes.filter(one => one.text != none) {
    let body = badge(one.text, fill: marks.at(one.kind))
    let (w, h) = measure(body, width: figure.width * 1pt).values().map(length => length.pt())
    let spots = for y in (one.y - h, one.y + one.height, one.y, one.y + one.height - h) {
      for x in (one.x, one.x + one.width - w) {
        ((x: calc.max(0, calc.min(x, figure.width - w)), y: calc.max(0, calc.min(y, figure.height - h)), w: w, h: h),)
      }
    }
    // Two types' boxes can overlap in most of their area, so a name takes the corner furthest from the others.
    let others = figure.boxes.filter(other => one.kind == "part" and other.kind == "part" and other != one)
    let near(a) = -others.map(b => calc.norm(a.x + w / 2 - b.x - b.width / 2, a.y + h / 2 - b.y - b.height / 2)).sum(default: 0)
    spots = spots.sorted(key: near)
    let clear(a) = taken.all(b => a.x >= b.x + b.w or b.x >= a.x + a.w or a.y >= b.y + b.h or b.y >= a.y + a.h)
    taken.push((spots.filter(clear) + spots).first())
    place(top + left, dx: taken.last().x * 1pt, dy: taken.last().y * 1pt, body)
  }
}

#let picture(figure, caption: none) = {
  let (width, height) = (figure.width * 1pt, figure.height * 1pt)
  let outline(one, ..look) = place(
    top + left, dx: one.x * 1pt, dy: one.y * 1pt, rect(width: one.width * 1pt, height: one.height * 1pt, ..look),
  )
  let drawn = block(width: width, height: height, {
    image(bytes(figure.svg), width: width, height: height)
    for one in figure.boxes.rev() {  // a light line on a black one shows on any surface
      outline(one, stroke: 2.6pt + black)
      outline(one, stroke: 1.4pt + marks.at(one.kind))
    }
    badges(figure)
  })
  if caption == none { drawn } else { stack(spacing: 3pt, drawn, block(width: width, small(caption))) }
}

#let said(one) = par[#badge(one.mark) #one.sentence] + if one.against != none { par(text(muted, one.against)) }
#let side-by-side(cells) = grid(columns: (1fr,) * calc.max(2, cells.len()), column-gutter: 8pt, ..cells)
#let match(one) = {
  grid(columns: 2, gutter: 3pt, picture(one.region, caption: one.caption), picture(one.reference, caption: one.title))
  said(one)
}

#let legend((ramp, start, end)) = small[Similarity #start #box(picture(ramp)) #end]
#let heatmaps((plain, maps, legend: scale)) = grid(
  columns: (auto,) * (1 + maps.len()) + (1fr,), column-gutter: (4pt,) * maps.len() + (8pt,),
  picture(plain, caption: "True colour"),
  ..maps.map(one => picture(one.figure, caption: one.caption)),
  par[*Where it resembles each reference*] + par(text(0.9em, legend(scale))),
)

#let components(cells) = grid(columns: (1fr, 1fr), gutter: 8pt, ..cells.map(one => block(breakable: false, {
  par[#strong(one.name)#if one.later [, only later]]
  grid(
    columns: 3, gutter: 3pt,
    picture(one.plain, caption: "True colour, " + one.where),
    stack(spacing: 3pt, picture(one.maps.first().figure), text(0.75em, legend(one.legend))),
    picture(one.match.reference, caption: one.match.title),
  )
  if one.match.sentence != one.match.title { par(one.match.sentence) }
})))

// Every page repeats the identifiers, so one that is spelt out in code points must leave room for the report.
#let bounded(value) = if value.clusters().len() > 450 { value.clusters().slice(0, 450).join() + "…" } else { value }

#let head = {
  if not sheet { block(text(13pt, strong(data.title))) }
  if data.demo != none {
    banner(data.demo, ..if sheet { (inset: (bottom: 8pt), outset: (x: edge, top: edge)) })
  }
  // Each value has a cell of its own, so a name that runs from right to left moves no other.
  let cells = data.facts.map(fact => (text(muted, fact.name), text(1.1em, bounded(fact.text)))).flatten()
  if cells.len() > 0 {
    let pairs = if data.facts.all(fact => fact.text.clusters().len() <= 24) { 2 } else { 1 }
    grid(columns: (auto, 1fr) * pairs, column-gutter: 1em, row-gutter: 0.65em, align: (bottom, bottom), ..cells)
  }
}

#let answer = {
  set par(spacing: 1.15em)
  set block(spacing: 1.15em)
  par(text(muted, data.lead))
  block(text(2em, inks.at(data.status), strong(data.heading)))
  if data.record != none { par(strong(data.record)) }
  if data.probabilities.len() > 0 {
    grid(columns: (2fr, 3fr, auto), gutter: 7pt, align: (left, horizon, right), ..data.probabilities.map(one => (
      one.name, box(width: 100%, fill: faint, bar(one.value * 100%, ink)), one.text,
    )).flatten())
  }
  paragraphs(data.words)
  if data.caption != none { par(text(muted, data.caption)) }
}

// What was not looked at stays empty.
#let timeline(recording) = block(breakable: false, layout(size => {
  let stretch(span, body, ..look) = place(
    dx: span.start * size.width,
    box(width: calc.max(1pt, (span.end - span.start) * size.width), height: 14pt, ..look, align(center + horizon, body)),
  )
  small(recording.name)
  block(above: 4pt, width: 100%, height: 25pt, {
    stretch(recording.seen, none, fill: faint)
    stretch((start: 0, end: 1), none, stroke: rule)
    for span in recording.spans {
      let number = text(8pt, black, span.number)
      let fits = measure(number).width + 1pt < (span.end - span.start) * size.width
      let border = 0.5pt + if sheet { paper } else { inks.at(span.status) }
      stretch(span, if fits { number }, fill: fills.at(span.status), stroke: border)
    }
    for tick in recording.ticks {
      place(dx: tick.at * size.width, dy: 14pt, line(length: 3pt, angle: 90deg, stroke: 0.5pt + muted))
      place(dx: tick.at * size.width - 20pt, dy: 19pt, box(width: 40pt, align(center, small(tick.text))))
    }
  })
}))

#let sightings((note, timelines, pictured, listed)) = {
  let brief(one) = text(inks.at(one.status), strong(one.brief))
  block(above: 1.2em, sticky: true, strong(note))
  timelines.map(timeline).join()
  for one in pictured {
    if "components" in one {
      section(par[#strong(one.title): #text(1.1em, brief(one))] + par(one.words.join(" ")) + components(one.components))
      continue
    }
    let heatmap = if one.heatmaps != none {
      stack(spacing: 3pt, picture(one.heatmaps.maps.first().figure), text(0.8em, legend(one.heatmaps.legend)))
    }
    section(grid(columns: (auto, auto, 1fr), column-gutter: (3pt, 8pt), picture(one.frame), heatmap, {
      par[#strong(one.title): #text(1.1em, brief(one)) #h(1fr) #box(small(one.caption))]
      par(one.words.join(" "))
      for match in one.matches {
        let words = said(match) + par(small[#match.caption, beside #match.title])
        grid(columns: (auto, auto, 1fr), column-gutter: (3pt, 8pt), picture(match.region), picture(match.reference), words)
      }
    }))
  }
  let cells = listed.map(one => (one.title, brief(one), small(one.words.join(" ", default: "")))).flatten()
  if listed.len() > 0 { table(columns: (auto, 1fr, 2fr), stroke: (x: none, y: rule), inset: 4pt, ..cells) }
}

// All bars share one axis, and run left of it if they are negative.
#let details((columns, words)) = {
  let values = columns.map(column => column.bars.values()).flatten().map(one => one.value)
  let (low, high) = (calc.min(0, ..values), calc.max(1e-6, ..values))
  let (unit, shades) = (if columns.len() > 2 { 25pt } else { 55pt } / (high - low), (local: ink, global: luma(140)))
  let signed(one) = box[#h((calc.min(0, one.value) - low) * unit)#bar(calc.abs(one.value) * unit, shades.at(one.kind)) #one.text]
  set text(0.82em)
  block[*Details* #h(1fr) #bar(8pt, shades.local) local: this picture #h(1em) #bar(8pt, shades.global) global: the training set]
  side-by-side(columns.map(column => {
    let cells = column.bars.pairs().map(((name, pair)) => (name, ..pair.map(signed)))
    grid(
      columns: (auto, 1fr), column-gutter: 4pt,
      badge(column.mark),
      grid(columns: cells.first().len(), gutter: 3.5pt, ..cells.flatten()),
    )
    column.numbers.map(one => [#one.name #strong(one.text)]).join(". ")
  }))
  par(text(muted, words.join(" ")))
}

#let body = {
  data.notices.map(banner).join()
  if "warning" in sys.inputs { banner(sys.inputs.warning) }
  if data.frame == none { answer } else { grid(columns: (auto, 1fr), column-gutter: 14pt, picture(data.frame), answer) }
  if data.components.len() > 0 { section(components(data.components)) }
  if data.recordings != none { sightings(data.recordings) }
  paragraphs(data.omitted.map(strong))
  if data.details != none {
    section(heatmaps(data.heatmaps))
    section(par(strong(data.evidence)) + side-by-side(data.matches.map(match)))
    section(details(data.details))
  }
}

// On paper the head is repeated, so a page that is filed alone still names its patient and a demo model.
#if sheet { head + body + par(small(data.model)) } else { grid(columns: 1fr, row-gutter: 10pt, grid.header(head), body) }
