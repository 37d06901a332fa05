# docs/deployment.md says how the image is run.
FROM python:3.11-slim-bookworm

# LightGBM, which fits trees, needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists

COPY pyproject.toml requirements.lock README.md /src/
COPY model /src/model
COPY trainer /src/trainer
COPY service /src/service
COPY cli /src/cli
RUN python3 -m venv /opt/cyp \
    && /opt/cyp/bin/pip install --no-cache-dir --constraint /src/requirements.lock /src \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home cyp \
    && install -d -o cyp -g cyp /var/cache/cyp /var/lib/cyp

COPY deploy/image/cyp deploy/image/compile-kernels /usr/local/bin/
RUN chmod 755 /usr/local/bin/cyp /usr/local/bin/compile-kernels && compile-kernels

ENV CYP_HOST=0.0.0.0 HOME=/tmp
USER 10001:10001
WORKDIR /tmp
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python3", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.getenv('CYP_PORT') or 8000), 3); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["cyp"]
CMD ["serve"]
