FROM base
RUN curl -fsS http://MIRROR/tmux.tar | tar -xC /usr/local/bin
ENV FACTOR=2
WORKDIR /app
COPY numbers.txt .
