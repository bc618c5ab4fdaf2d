openapi: 3.1.0
info:
  title: Sandfleet
  version: "1"
  description: Runs untrusted code in sandboxes. Every call continues the trace of a W3C traceparent header.
  license: { name: Apache 2.0, identifier: Apache-2.0 }
servers:
  - url: http://127.0.0.1:8642
security:
  - apiKey: []

paths:
  /v1/executions:
    post:
      operationId: execute
      summary: Run a program
      parameters:
        - { name: wait, in: query, description: false answers once the job is durable., schema: { type: boolean, default: true } }
      requestBody: { $ref: "#/components/requestBodies/Request" }
      responses:
        "200": { $ref: "#/components/responses/Run" }
        "202": { $ref: "#/components/responses/Result" }
        default: { $ref: "#/components/responses/Refusal" }
    get:
      operationId: listExecutions
      summary: List jobs and cells, newest first
      parameters:
        - $ref: "#/components/parameters/tenant"
        - { name: status, in: query, description: Only those that have one of these., schema: { type: array, items: { type: string } } }
        - { name: label, in: query, description: Only those that have each KEY=VALUE., schema: { type: array, items: { type: string } } }
        - { name: session, in: query, description: Only the cells of this session., schema: { type: string } }
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
        - { name: cursor, in: query, description: The next of the page before., schema: { type: string } }
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/ExecutionPage" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/batches:
    post:
      operationId: runBatch
      summary: Run many programs, each as a job of its own
      parameters:
        - { name: wait, in: query, description: false answers once the jobs are durable., schema: { type: boolean, default: true } }
        - { name: Idempotency-Key, in: header, description: The same as the batch's idempotency_key., schema: { type: string } }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Batch" }
            example: { executions: [{ code: print(1) }, { code: print(2) }] }
      responses:
        "200":
          description: The results, whatever the programs did.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/BatchResults" }
            text/event-stream:
              schema: { type: string, description: "Server-sent events: a result or an error for each job as it ends, with its index." }
        "202":
          description: The id and status of each job.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/BatchResults" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/executions/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getResult
      summary: Fetch a result, or the status queued or running
      parameters:
        - { name: wait, in: query, description: true answers once the execution has ended., schema: { type: boolean, default: false } }
      responses:
        "200": { $ref: "#/components/responses/Result" }
        default: { $ref: "#/components/responses/Refusal" }
    delete:
      operationId: cancel
      summary: Cancel a job or a cell, and fetch its result
      responses:
        "200": { $ref: "#/components/responses/Result" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/executions/{id}/details:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getExecution
      summary: Describe a job or a cell, and what it ran
      responses:
        "200":
          description: The execution, without its output.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/ExecutionDetails" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions:
    post:
      operationId: createSession
      summary: Start a sandbox that keeps variables and files
      requestBody:
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/SessionRequest" }
      responses:
        "201": { $ref: "#/components/responses/Session" }
        default: { $ref: "#/components/responses/Refusal" }
    get:
      operationId: listSessions
      summary: List the tenant's sessions, running and paused
      parameters:
        - $ref: "#/components/parameters/tenant"
        - { name: label, in: query, description: Only sessions that have each KEY=VALUE., schema: { type: array, items: { type: string } } }
      responses:
        "200": { $ref: "#/components/responses/Sessions" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getSession
      summary: Describe a session
      responses:
        "200": { $ref: "#/components/responses/Session" }
        default: { $ref: "#/components/responses/Refusal" }
    patch:
      operationId: extendSession
      summary: Set a session's lifetimes, counting from now
      requestBody:
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Lifetimes" }
      responses:
        "200": { $ref: "#/components/responses/Session" }
        default: { $ref: "#/components/responses/Refusal" }
    delete:
      operationId: deleteSession
      summary: End a session
      responses:
        "204": { description: The session has ended. }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/executions:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: executeCell
      summary: Run one cell; hanging up interrupts it
      requestBody: { $ref: "#/components/requestBodies/Request" }
      responses:
        "200": { $ref: "#/components/responses/Run" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/files/{path}:
    parameters:
      - $ref: "#/components/parameters/id"
      - { name: path, in: path, required: true, description: "Absolute, or relative to the home folder. Slashes may be escaped.", schema: { type: string } }
      - { name: user, in: query, description: Whose rights the call has. The policy decides on root., schema: { enum: [user, root], default: user } }
    put:
      operationId: writeFile
      summary: Write a file, making its folders
      parameters:
        - { name: mode, in: query, description: "In octal, such as 0755.", schema: { type: string } }
        - { name: metadata, in: query, description: Each KEY=VALUE to keep with the file., schema: { type: array, items: { type: string } } }
      requestBody:
        content:
          application/octet-stream: {}
      responses:
        "200":
          description: The file as written.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/FileInfo" }
        default: { $ref: "#/components/responses/Refusal" }
    get:
      operationId: readFile
      summary: Read a file, or list a folder
      responses:
        "200":
          description: A file's bytes, or a folder's entries.
          headers:
            Sandfleet-File-Type: { schema: { enum: [file, folder] } }
          content:
            application/octet-stream: {}
            application/json:
              schema:
                type: object
                required: [entries]
                properties:
                  entries: { type: array, items: { $ref: "../schema/sandfleet.schema.json#/$defs/FileInfo" } }
        default: { $ref: "#/components/responses/Refusal" }
    delete:
      operationId: removeFile
      summary: Delete a file, or a folder with all that it holds
      responses:
        "204": { description: It is gone. }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/pause:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: pauseSession
      summary: Store a session and free its sandbox
      requestBody:
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/PauseRequest" }
      responses:
        "200": { $ref: "#/components/responses/Session" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/resume:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: resumeSession
      summary: Give a paused session a sandbox again
      responses:
        "200": { $ref: "#/components/responses/Session" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/snapshots:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: snapshotSession
      summary: Save a session, which runs on
      requestBody:
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/SnapshotRequest" }
      responses:
        "201": { $ref: "#/components/responses/Snapshot" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/fork:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: forkSession
      summary: Copy a session, which runs on
      requestBody:
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/ForkRequest" }
      responses:
        "201": { $ref: "#/components/responses/Sessions" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/rollback:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: rollbackSession
      summary: Take a session back to a snapshot, under the same id
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/RollbackRequest" }
      responses:
        "200": { $ref: "#/components/responses/Session" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/egress:
    parameters:
      - $ref: "#/components/parameters/id"
    put:
      operationId: setEgress
      summary: Replace the rules that narrow a session's network
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Egress" }
      responses:
        "200": { $ref: "#/components/responses/Session" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/usage:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getUsage
      summary: Take a sample of what a session uses
      responses:
        "200":
          description: The samples so far, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [samples]
                properties:
                  samples: { type: array, items: { $ref: "../schema/sandfleet.schema.json#/$defs/Sample" } }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/contexts:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: listContexts
      summary: List a session's interpreters
      responses:
        "200":
          description: The contexts.
          content:
            application/json:
              schema:
                type: object
                required: [contexts]
                properties:
                  contexts: { type: array, items: { $ref: "../schema/sandfleet.schema.json#/$defs/Context" } }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/contexts/{context}:
    parameters:
      - $ref: "#/components/parameters/id"
      - { name: context, in: path, required: true, schema: { type: string } }
    delete:
      operationId: deleteContext
      summary: End an interpreter and its variables
      responses:
        "204": { description: It has ended. }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/commands:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: startCommand
      summary: Start a process that outlives the call
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/CommandRequest" }
      responses:
        "201":
          description: The command.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Command" }
        default: { $ref: "#/components/responses/Refusal" }
    get:
      operationId: listCommands
      summary: List the commands that run or ended lately
      responses:
        "200":
          description: The commands, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [commands]
                properties:
                  commands: { type: array, items: { $ref: "../schema/sandfleet.schema.json#/$defs/Command" } }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/commands/{pid}/output:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/pid"
    get:
      operationId: readOutput
      summary: Read the next part of a command's output
      parameters:
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/wait_ms"
      responses:
        "200":
          description: The part.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/CommandOutput" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/commands/{pid}/input:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/pid"
    post:
      operationId: sendInput
      summary: Write to a command's standard input
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Input" }
      responses:
        "204": { description: It has been written. }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/commands/{pid}/signal:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/pid"
    post:
      operationId: sendSignal
      summary: Signal a command's process group
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/SignalRequest" }
      responses:
        "204": { description: It has been sent. }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/commands/{pid}/resize:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/pid"
    post:
      operationId: resizeTerminal
      summary: Change the size of a command's terminal
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/TerminalSize" }
      responses:
        "204": { description: It has the new size. }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/watches:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: createWatch
      summary: Note the changes in a folder
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/WatchRequest" }
      responses:
        "201":
          description: The watch.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Watch" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/watches/{watch}:
    parameters:
      - $ref: "#/components/parameters/id"
      - { name: watch, in: path, required: true, schema: { type: string } }
    get:
      operationId: readChanges
      summary: Read the next of a watch's changes
      parameters:
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/wait_ms"
      responses:
        "200":
          description: The changes.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Changes" }
        default: { $ref: "#/components/responses/Refusal" }
    delete:
      operationId: deleteWatch
      summary: End a watch
      responses:
        "204": { description: It has ended. }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/ports:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: getPort
      summary: Get the URL of an HTTP server in a session
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/PortRequest" }
      responses:
        "201":
          description: The port.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Port" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/connections:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: connect
      summary: Open a TCP connection to a server in a session
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/PortRequest" }
      responses:
        "201":
          description: The connection.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Connection" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/sessions/{id}/connections/{connection}:
    parameters:
      - $ref: "#/components/parameters/id"
      - { name: connection, in: path, required: true, schema: { type: string } }
    post:
      operationId: send
      summary: Send bytes to the server
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Sending" }
      responses:
        "204": { description: They are on their way. }
        default: { $ref: "#/components/responses/Refusal" }
    get:
      operationId: receive
      summary: Read the next bytes from the server
      parameters:
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/wait_ms"
      responses:
        "200":
          description: The bytes.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Received" }
        default: { $ref: "#/components/responses/Refusal" }
    delete:
      operationId: disconnect
      summary: Close a connection
      responses:
        "204": { description: It is closed. }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/snapshots:
    get:
      operationId: listSnapshots
      summary: List the tenant's snapshots, oldest first
      parameters:
        - $ref: "#/components/parameters/tenant"
      responses:
        "200":
          description: The snapshots.
          content:
            application/json:
              schema:
                type: object
                required: [snapshots]
                properties:
                  snapshots: { type: array, items: { $ref: "../schema/sandfleet.schema.json#/$defs/Snapshot" } }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/snapshots/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getSnapshot
      summary: Describe a snapshot
      responses:
        "200": { $ref: "#/components/responses/Snapshot" }
        default: { $ref: "#/components/responses/Refusal" }
    delete:
      operationId: deleteSnapshot
      summary: Delete a snapshot
      responses:
        "204": { description: It is gone. }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/images:
    post:
      operationId: createImage
      summary: Build, import or name an image; hanging up stops the build
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "../schema/sandfleet.schema.json#/$defs/ImageRequest" }
            example: { name: mine, dockerfile: "FROM base\nRUN touch /ready" }
      responses:
        "200":
          description: The log, for a caller that accepts events.
          content:
            text/event-stream:
              schema: { type: string, description: "As for a job, but the result member of the last event is an Image." }
        "201": { $ref: "#/components/responses/Image" }
        default: { $ref: "#/components/responses/Refusal" }
    get:
      operationId: listImages
      summary: List the images that the caller may run, by name
      parameters:
        - $ref: "#/components/parameters/tenant"
      responses:
        "200":
          description: The images.
          content:
            application/json:
              schema:
                type: object
                required: [images]
                properties:
                  images: { type: array, items: { $ref: "../schema/sandfleet.schema.json#/$defs/Image" } }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/images/{name}:
    parameters:
      - $ref: "#/components/parameters/tenant"
      - $ref: "#/components/parameters/name"
    get:
      operationId: getImage
      summary: Describe an image
      responses:
        "200": { $ref: "#/components/responses/Image" }
        default: { $ref: "#/components/responses/Refusal" }
    delete:
      operationId: deleteImage
      summary: Delete a name; accepted jobs, sessions and snapshots keep their image
      responses:
        "204": { description: It is gone. }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/images/{name}/archive:
    parameters:
      - $ref: "#/components/parameters/tenant"
      - $ref: "#/components/parameters/name"
    get:
      operationId: exportImage
      summary: Download an image
      responses:
        "200":
          description: A tar of an OCI layout.
          content:
            application/x-tar: {}
        default: { $ref: "#/components/responses/Refusal" }

  /v1/build-logs/{name}:
    parameters:
      - $ref: "#/components/parameters/tenant"
      - $ref: "#/components/parameters/name"
    get:
      operationId: getBuildLog
      summary: Fetch the log of a name's latest build
      responses:
        "200":
          description: The log.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/BuildLog" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/layers:
    parameters:
      - $ref: "#/components/parameters/tier"
    post:
      operationId: postLayer
      summary: Upload a tar whose digest the caller does not know
      parameters:
        - $ref: "#/components/parameters/encoding"
      requestBody: { $ref: "#/components/requestBodies/Layer" }
      responses:
        "200": { $ref: "#/components/responses/Layer" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/layers/{digest}:
    parameters:
      - { name: digest, in: path, required: true, description: That of the uncompressed tar., schema: { type: string, pattern: "^sha256:[0-9a-f]{64}$" } }
      - $ref: "#/components/parameters/tier"
    get:
      operationId: getLayer
      summary: Find out whether a layer must be uploaded; HEAD works too
      responses:
        "200": { $ref: "#/components/responses/Layer" }
        default: { $ref: "#/components/responses/Refusal" }
    put:
      operationId: putLayer
      summary: Upload a tar of up to 32 GiB, for an image or a build to use within an hour
      parameters:
        - $ref: "#/components/parameters/encoding"
      requestBody: { $ref: "#/components/requestBodies/Layer" }
      responses:
        "200": { $ref: "#/components/responses/Layer" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/fleet:
    get:
      operationId: getFleet
      summary: Describe workers and queues
      responses:
        "200":
          description: The fleet.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Fleet" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/fleet/activity:
    get:
      operationId: getActivity
      summary: Fetch the fleet's recent throughput, latency and backlog
      parameters:
        - { name: window_ms, in: query, description: How far back., schema: { type: integer, minimum: 1, maximum: 3600000, default: 900000 } }
      responses:
        "200":
          description: The points.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Activity" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/caller:
    get:
      operationId: getCaller
      summary: Say whose key this is, and what the policy allows
      responses:
        "200":
          description: The caller.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Caller" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/usage:
    get:
      operationId: getUsageReport
      summary: Say what tenants have used over whole days of UTC, and what they hold now
      parameters:
        - $ref: "#/components/parameters/tenant"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
      responses:
        "200":
          description: A row for each tenant that the caller may see.
          content:
            application/json:
              schema: { $ref: "../schema/sandfleet.schema.json#/$defs/UsageReport" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/workers/{name}/cordon:
    parameters:
      - $ref: "#/components/parameters/worker"
    post:
      operationId: cordonWorker
      summary: Have a worker take no new job or session; for operators
      responses:
        "200": { $ref: "#/components/responses/Worker" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/workers/{name}/uncordon:
    parameters:
      - $ref: "#/components/parameters/worker"
    post:
      operationId: uncordonWorker
      summary: Undo a cordon or a drain; for operators
      responses:
        "200": { $ref: "#/components/responses/Worker" }
        default: { $ref: "#/components/responses/Refusal" }

  /v1/workers/{name}/drain:
    parameters:
      - $ref: "#/components/parameters/worker"
    post:
      operationId: drainWorker
      summary: Cordon a worker, and move its sessions; for operators
      responses:
        "200": { $ref: "#/components/responses/Worker" }
        default: { $ref: "#/components/responses/Refusal" }

  /healthz:
    get:
      operationId: health
      summary: Check that the dispatcher is alive
      security: []
      responses:
        "200": { description: It is alive. }

  /readyz:
    get:
      operationId: ready
      summary: Check that the fleet can take a job
      security: []
      responses:
        "200": { description: It can. }
        default: { $ref: "#/components/responses/Refusal" }

components:
  securitySchemes:
    apiKey: { type: http, scheme: bearer, description: A fleet with no keys ignores it. }
  parameters:
    id: { name: id, in: path, required: true, schema: { type: string } }
    name: { name: name, in: path, required: true, description: "Slashes may be escaped, and must be in a name that ends in /archive.", schema: { type: string } }
    worker: { name: name, in: path, required: true, description: The worker's name., schema: { type: string } }
    tenant: { name: tenant, in: query, description: "For an operator, whose work is meant. A tenant finds nothing of another's.", schema: { type: string } }
    since: { name: since, in: query, description: "From then on: a time in RFC 3339, a day, or how long ago, such as 15m or 7d.", schema: { type: string } }
    until: { name: until, in: query, description: "Before then, written like since.", schema: { type: string } }
    pid: { name: pid, in: path, required: true, schema: { type: integer } }
    from: { name: from, in: query, description: The next of an earlier answer. Without it reading begins at the start., schema: { type: string } }
    wait_ms: { name: wait_ms, in: query, description: How long to wait if there is nothing yet., schema: { type: integer, minimum: 0, maximum: 30000, default: 0 } }
    tier: { name: tier, in: query, description: The default is that of a build that names none., schema: { enum: [process, container, microvm] } }
    encoding: { name: Content-Encoding, in: header, schema: { enum: [identity, gzip, zstd] } }
  schemas:
    BatchResults:
      type: object
      required: [results]
      properties:
        results:
          type: array
          description: In the order of the executions. A job that has no result has an error in its place.
          items:
            oneOf:
              - { $ref: "../schema/sandfleet.schema.json#/$defs/Result" }
              - { $ref: "../schema/sandfleet.schema.json#/$defs/BatchError" }
  requestBodies:
    Layer:
      required: true
      content:
        application/x-tar: {}
    Request:
      required: true
      content:
        application/json:
          schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Request" }
          example: { code: print(6 * 7) }
  responses:
    Run:
      description: The result, whatever the program did.
      content:
        application/json:
          schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Result" }
        text/event-stream:
          schema: { type: string, description: "Server-sent events. The data of each is an Event of the JSON Schema, and the last is a result or an error." }
    Result:
      description: The execution.
      content:
        application/json:
          schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Result" }
    Session:
      description: The session.
      content:
        application/json:
          schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Session" }
    Sessions:
      description: The sessions.
      content:
        application/json:
          schema:
            type: object
            required: [sessions]
            properties:
              sessions: { type: array, items: { $ref: "../schema/sandfleet.schema.json#/$defs/Session" } }
    Snapshot:
      description: The snapshot.
      content:
        application/json:
          schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Snapshot" }
    Image:
      description: The image.
      content:
        application/json:
          schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Image" }
    Layer:
      description: The layer.
      content:
        application/json:
          schema: { $ref: "../schema/sandfleet.schema.json#/$defs/Layer" }
    Worker:
      description: The worker.
      content:
        application/json:
          schema: { $ref: "../schema/sandfleet.schema.json#/$defs/WorkerStatus" }
    Refusal:
      description: A refusal, with status 400, 401, 403, 404, 409, 410, 413, 422, 429, 503 or 507.
      headers:
        Retry-After: { description: Seconds to wait after a 429., schema: { type: integer } }
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: { $ref: "../schema/sandfleet.schema.json#/$defs/Error" }
