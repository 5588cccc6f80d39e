# The hosted app, `loopwright serve`. Rounds do not run here. See docs/github.md.
FROM node:24-bookworm-slim

# tini reaps what git leaves behind.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates git tini \
  && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/loopwright
COPY action.yml ./
COPY dist dist
COPY skills skills
COPY workflows-templates workflows-templates

USER node
ENV PORT=3000
EXPOSE 3000
HEALTHCHECK --start-period=30s CMD ["node", "--eval", "fetch(`http://127.0.0.1:${process.env.PORT}/health`).then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENTRYPOINT ["tini", "--", "node", "dist/loopwright.mjs"]
CMD ["serve", "--host", "0.0.0.0"]
