# Build from the repository's root: docker build -f docker/Dockerfile -t nid-stream .
FROM python:3.14-slim

RUN useradd --uid 10001 --create-home nid && install -d -o nid -g nid -m 700 /state

WORKDIR /opt/nid-stream
COPY pyproject.toml README.md LICENSE ./
COPY nid_stream nid_stream
RUN pip install --no-cache-dir ".[demo,avro,msk]"
COPY examples examples

USER 10001
WORKDIR /home/nid
# A first run compiles the kernels into the image, so that containers start at once.
ENV NUMBA_CACHE_DIR=/home/nid/kernels
RUN nid-stream demo

ENV NID_STREAM_STATE=/state
VOLUME /state
EXPOSE 8000
ENTRYPOINT ["nid-stream"]
CMD ["--help"]
