"""The agent frameworks, on scripted models. Nothing here may report home, whatever the environment says."""

import os

os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGSMITH_TRACING_V2="false",
    LANGCHAIN_TRACING_V2="false",
    FASTMCP_CHECK_FOR_UPDATES="off",
    OTEL_SDK_DISABLED="true",
)
