# From the repository's root: docker build -f docker/Dockerfile -t transferboost-gpu .
ARG CUDA_VERSION=13.0.2

# The base flavour is enough: the cuda extra brings NVRTC and the headers that CuPy compiles with.
FROM nvidia/cuda:${CUDA_VERSION}-base-ubuntu24.04 AS installed

# LightGBM links libgomp. Ubuntu drops old versions of a package, so a pin would soon fail.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

# Open to every user, so that "docker run --user" can compile kernels too.
RUN useradd --create-home --uid 10001 transferboost \
    && install -d -m 1777 /cache /data
ENV PATH=/opt/venv/bin:$PATH \
    CUDA_CACHE_PATH=/cache/cuda \
    CUPY_CACHE_DIR=/cache/cupy \
    NUMBA_CACHE_DIR=/cache/numba \
    XDG_CACHE_HOME=/cache

WORKDIR /opt/transferboost-gpu
COPY MANIFEST.in README.md pyproject.toml ./
COPY kernels kernels
COPY transferboost_gpu transferboost_gpu
# CUDA_VERSION is the base image's own variable here. XGBoost's GPU code is never used.
# The versions are bounded in pyproject.toml.
# hadolint ignore=DL3013
RUN python3 -m venv /opt/venv \
    && pip install --no-cache-dir ".[cli,cuda${CUDA_VERSION%%.*},lightgbm,numba]" "xgboost-cpu>=2.1" \
    && rm -rf build


FROM installed AS test

# The CUDA emulator compiles the kernels with g++.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*
# hadolint ignore=DL3013
RUN pip install --no-cache-dir ".[test]" \
    && rm -rf build
COPY . .
USER 10001
ENTRYPOINT ["python", "-m", "pytest", "-p", "no:cacheprovider"]


FROM installed AS command

USER 10001
WORKDIR /data
ENTRYPOINT ["transferboost-gpu"]
CMD ["--help"]
