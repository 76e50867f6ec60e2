"""The Vercel AI SDK's chat protocol, version 7."""
