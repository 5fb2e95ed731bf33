# From the top of a clone: docker build -f deploy/Dockerfile -t tminus .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=unknown
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /out/tminus ./cmd/tminus && mkdir /out/data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/tminus /usr/local/bin/tminus
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# The admin address stays on the container's loopback, where "docker exec NAME tminus pending list"
# finds it. To publish it, set TMINUS_ADMIN=0.0.0.0:9880 and TMINUS_ADMIN_TOKEN.
ENV TMINUS_LISTEN=0.0.0.0:9876 TMINUS_DATA_DIR=/data
VOLUME /data
EXPOSE 9876 9880
ENTRYPOINT ["tminus"]
CMD ["serve"]
