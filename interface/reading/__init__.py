"""Read what labs save into `Runs`. Nothing is imported here, so that `options` loads no numerical library."""
