// Node queues what a full pipe does not take, and loses that if it exits or is stopped.
for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
