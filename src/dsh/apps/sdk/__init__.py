"""`dsh --profile sdk`: JSON-RPC 2.0 on stdio, for programs. The wire is described in docs/sdk.md."""
