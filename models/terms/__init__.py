"""The term language: `syntax` checks and rewrites text, `program` compiles it, and `machine` runs it."""
