// The track record in words: how answers about this sure fared on specimens that the model had not seen.

export const NEXT_ANSWERS = 50; // a record's interval is for the share right among so many

export const givesNoOk = ({ calibration }) => [calibration.thresholds, calibration.case].every((one) => !one || one.confident >= 1);

/** What the model's specimens are. */
export function unitOf(record, model) {
  if (model.demo) return "phantoms";
  return record.unit === "specimens" && model.stones ? "stones" : record.unit;
}

/** The interval, as counts among the next answers: "36 to 46". */
export const expectedRight = ({ interval }) => interval.map((share) => Math.round(NEXT_ANSWERS * share)).join(" to ");
