FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY client client
COPY cmd/reins cmd/reins
COPY internal internal
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X reins/internal/app/cli.release=$VERSION" -o /reins ./cmd/reins

# Agents need a shell and Git. Add their other tools in an image built on this one.
FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl git tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home reins \
 && install -d -m 700 -o reins -g reins /data /workspaces
COPY --from=build /reins /usr/local/bin/reins
USER reins
WORKDIR /home/reins
ENV REINS_DATA_DIR=/data
VOLUME /data
EXPOSE 18789
HEALTHCHECK CMD ["curl", "-fsS", "http://127.0.0.1:18789/readyz"]
ENTRYPOINT ["tini", "--", "reins"]
CMD ["serve", "--listen", "0.0.0.0:18789"]
