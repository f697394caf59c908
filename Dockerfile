# Any image that has Node.js, npm and a shell.
ARG BASE=node:24-slim

FROM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build

FROM ${BASE}
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/dist dist
# Any user id may read this file, whatever the umask of the checkout.
RUN chmod a+r package.json && ln -s /app/dist/main.js /usr/local/bin/pilotlight
ENV NODE_ENV=production
# A larger young generation holds a burst's short-lived objects. The server frees it once idle.
ENV NODE_OPTIONS="--expose-gc --max-semi-space-size=16"
# Without these, glibc does not return the memory that a render has freed.
ENV GLIBC_TUNABLES=glibc.malloc.arena_max=1:glibc.malloc.mmap_threshold=262144:glibc.malloc.trim_threshold=1048576
USER 65532:65532
EXPOSE 9090
# The exec form runs no shell, so a stop signal reaches the server.
ENTRYPOINT ["pilotlight"]
CMD ["serve"]
