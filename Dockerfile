# Turnkeep and its demo app. docs/deploying.md shows how to add your own app on top.
FROM python:3.11-slim AS build
RUN python -m venv /opt/venv
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt ".[mcp]"

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home turnkeep
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /app
EXPOSE 8000
ENTRYPOINT ["turnkeep"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
