"""Where telemetry records go: logs, Prometheus, PostHog, Sentry and alerts."""
