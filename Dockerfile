# The worker of the project in this folder. Another command gives the server: see compose.yaml.
FROM python:3.13-slim AS build
ARG EXTRAS=embeddings,images,otel,postgres,serve,signing
COPY . /source
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir "/source[${EXTRAS}]"

FROM python:3.13-slim
# A new volume takes its owner from the folder that it covers.
RUN useradd --create-home --uid 1000 stategate \
    && install -d -o stategate /approvers /keys /app/.stategate /home/stategate/.cache
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
WORKDIR /app
COPY worker.py ./
COPY statemachines statemachines
COPY activities activities
COPY workflows workflows
COPY samples samples
USER 1000
CMD ["stategate", "worker"]
