"""The term language: `syntax` checks and rewrites text, and `program` compiles it to `operations`."""
