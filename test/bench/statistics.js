exports.quantile = (values, q) => [...values].sort((a, b) => a - b)[Math.round((values.length - 1) * q)];

/** The median of each figure over the rounds, and the range of the main one. */
exports.summarise = (results) => {
  const values = results.map(({ value }) => value);
  const medians = Object.keys(results[0]).map((key) => [
    key,
    exports.quantile(
      results.map((result) => result[key]),
      0.5,
    ),
  ]);
  return { ...Object.fromEntries(medians), min: Math.min(...values), max: Math.max(...values) };
};

exports.figure = (value) =>
  value.toLocaleString('en-US', value >= 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 });
