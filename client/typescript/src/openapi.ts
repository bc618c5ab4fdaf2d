// Generated from docs/openapi.yaml by `npm run generate`. Do not edit.

export interface paths {
    "/v1/executions": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List jobs and cells, newest first */
        get: operations["listExecutions"];
        put?: never;
        /** Run a program */
        post: operations["execute"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/batches": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Run many programs, each as a job of its own */
        post: operations["runBatch"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/executions/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        /** Fetch a result, or the status queued or running */
        get: operations["getResult"];
        put?: never;
        post?: never;
        /** Cancel a job or a cell, and fetch its result */
        delete: operations["cancel"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/executions/{id}/details": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        /** Describe a job or a cell, and what it ran */
        get: operations["getExecution"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List the tenant's sessions, running and paused */
        get: operations["listSessions"];
        put?: never;
        /** Start a sandbox that keeps variables and files */
        post: operations["createSession"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        /** Describe a session */
        get: operations["getSession"];
        put?: never;
        post?: never;
        /** End a session */
        delete: operations["deleteSession"];
        options?: never;
        head?: never;
        /** Set a session's lifetimes, counting from now */
        patch: operations["extendSession"];
        trace?: never;
    };
    "/v1/sessions/{id}/executions": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Run one cell; hanging up interrupts it */
        post: operations["executeCell"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/files/{path}": {
        parameters: {
            query?: {
                /** @description Whose rights the call has. The policy decides on root. */
                user?: "user" | "root";
            };
            header?: never;
            path: {
                id: components["parameters"]["id"];
                /** @description Absolute, or relative to the home folder. Slashes may be escaped. */
                path: string;
            };
            cookie?: never;
        };
        /** Read a file, or list a folder */
        get: operations["readFile"];
        /** Write a file, making its folders */
        put: operations["writeFile"];
        post?: never;
        /** Delete a file, or a folder with all that it holds */
        delete: operations["removeFile"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/pause": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Store a session and free its sandbox */
        post: operations["pauseSession"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/resume": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Give a paused session a sandbox again */
        post: operations["resumeSession"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/snapshots": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Save a session, which runs on */
        post: operations["snapshotSession"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/fork": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Copy a session, which runs on */
        post: operations["forkSession"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/rollback": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Take a session back to a snapshot, under the same id */
        post: operations["rollbackSession"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/egress": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        get?: never;
        /** Replace the rules that narrow a session's network */
        put: operations["setEgress"];
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/usage": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        /** Take a sample of what a session uses */
        get: operations["getUsage"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/contexts": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        /** List a session's interpreters */
        get: operations["listContexts"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/contexts/{context}": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                context: string;
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /** End an interpreter and its variables */
        delete: operations["deleteContext"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/commands": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        /** List the commands that run or ended lately */
        get: operations["listCommands"];
        put?: never;
        /** Start a process that outlives the call */
        post: operations["startCommand"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/commands/{pid}/output": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                pid: components["parameters"]["pid"];
            };
            cookie?: never;
        };
        /** Read the next part of a command's output */
        get: operations["readOutput"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/commands/{pid}/input": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                pid: components["parameters"]["pid"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Write to a command's standard input */
        post: operations["sendInput"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/commands/{pid}/signal": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                pid: components["parameters"]["pid"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Signal a command's process group */
        post: operations["sendSignal"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/commands/{pid}/resize": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                pid: components["parameters"]["pid"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Change the size of a command's terminal */
        post: operations["resizeTerminal"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/watches": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Note the changes in a folder */
        post: operations["createWatch"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/watches/{watch}": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                watch: string;
            };
            cookie?: never;
        };
        /** Read the next of a watch's changes */
        get: operations["readChanges"];
        put?: never;
        post?: never;
        /** End a watch */
        delete: operations["deleteWatch"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/ports": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Get the URL of an HTTP server in a session */
        post: operations["getPort"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/connections": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Open a TCP connection to a server in a session */
        post: operations["connect"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/connections/{connection}": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                connection: string;
            };
            cookie?: never;
        };
        /** Read the next bytes from the server */
        get: operations["receive"];
        put?: never;
        /** Send bytes to the server */
        post: operations["send"];
        /** Close a connection */
        delete: operations["disconnect"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/snapshots": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List the tenant's snapshots, oldest first */
        get: operations["listSnapshots"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/snapshots/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        /** Describe a snapshot */
        get: operations["getSnapshot"];
        put?: never;
        post?: never;
        /** Delete a snapshot */
        delete: operations["deleteSnapshot"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/images": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List the images that the caller may run, by name */
        get: operations["listImages"];
        put?: never;
        /** Build, import or name an image; hanging up stops the build */
        post: operations["createImage"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/images/{name}": {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
            };
            header?: never;
            path: {
                /** @description Slashes may be escaped, and must be in a name that ends in /archive. */
                name: components["parameters"]["name"];
            };
            cookie?: never;
        };
        /** Describe an image */
        get: operations["getImage"];
        put?: never;
        post?: never;
        /** Delete a name; accepted jobs, sessions and snapshots keep their image */
        delete: operations["deleteImage"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/images/{name}/archive": {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
            };
            header?: never;
            path: {
                /** @description Slashes may be escaped, and must be in a name that ends in /archive. */
                name: components["parameters"]["name"];
            };
            cookie?: never;
        };
        /** Download an image */
        get: operations["exportImage"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/build-logs/{name}": {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
            };
            header?: never;
            path: {
                /** @description Slashes may be escaped, and must be in a name that ends in /archive. */
                name: components["parameters"]["name"];
            };
            cookie?: never;
        };
        /** Fetch the log of a name's latest build */
        get: operations["getBuildLog"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/layers": {
        parameters: {
            query?: {
                /** @description The default is that of a build that names none. */
                tier?: components["parameters"]["tier"];
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Upload a tar whose digest the caller does not know */
        post: operations["postLayer"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/layers/{digest}": {
        parameters: {
            query?: {
                /** @description The default is that of a build that names none. */
                tier?: components["parameters"]["tier"];
            };
            header?: never;
            path: {
                /** @description That of the uncompressed tar. */
                digest: string;
            };
            cookie?: never;
        };
        /** Find out whether a layer must be uploaded; HEAD works too */
        get: operations["getLayer"];
        /** Upload a tar of up to 32 GiB, for an image or a build to use within an hour */
        put: operations["putLayer"];
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/fleet": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Describe workers and queues */
        get: operations["getFleet"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/fleet/activity": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Fetch the fleet's recent throughput, latency and backlog */
        get: operations["getActivity"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/caller": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Say whose key this is, and what the policy allows */
        get: operations["getCaller"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/usage": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Say what tenants have used over whole days of UTC, and what they hold now */
        get: operations["getUsageReport"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/workers/{name}/cordon": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The worker's name. */
                name: components["parameters"]["worker"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Have a worker take no new job or session; for operators */
        post: operations["cordonWorker"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/workers/{name}/uncordon": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The worker's name. */
                name: components["parameters"]["worker"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Undo a cordon or a drain; for operators */
        post: operations["uncordonWorker"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/workers/{name}/drain": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The worker's name. */
                name: components["parameters"]["worker"];
            };
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Cordon a worker, and move its sessions; for operators */
        post: operations["drainWorker"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/healthz": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Check that the dispatcher is alive */
        get: operations["health"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/readyz": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Check that the fleet can take a job */
        get: operations["ready"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
}
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        BatchResults: {
            /** @description In the order of the executions. A job that has no result has an error in its place. */
            results: (components["schemas"]["Result"] | components["schemas"]["BatchError"])[];
        };
        Error: {
            /** @enum {unknown} */
            code: "invalid_request" | "unauthenticated" | "forbidden" | "not_found" | "conflict" | "session_lost" | "too_large" | "queue_full" | "unavailable" | "store_full" | "snapshot_damaged" | "build_failed";
            field?: string;
            line?: number;
            message: string;
            output?: string;
        };
        Execution: {
            cases?: number;
            cpu_ms?: number;
            /** Format: date-time */
            created_at: string;
            duration_ms?: number;
            /** Format: date-time */
            ended_at?: string;
            exception?: string;
            exit_code?: number;
            id: string;
            image?: string;
            labels?: {
                [key: string]: string;
            };
            /**
             * @example bash
             * @example c
             * @example cpp
             * @example go
             * @example go_test
             * @example java
             * @example javascript
             * @example lua
             * @example perl
             * @example php
             * @example pytest
             * @example python
             * @example r
             * @example ruby
             * @example rust
             * @example typescript
             */
            language?: string;
            passed?: number;
            peak_memory_bytes?: number;
            reason?: string;
            session?: string;
            signal?: string;
            /** Format: date-time */
            started_at?: string;
            /** @enum {unknown} */
            status: "queued" | "running" | "ok" | "error" | "timeout" | "cpu_limit" | "memory_limit" | "compile_error" | "wrong_answer" | "skipped" | "checker_error" | "canceled" | "expired" | "lost";
            tenant: string;
            /** @enum {unknown} */
            tier: "process" | "container" | "microvm";
            trace_id?: string;
            worker?: string;
        };
        ExecutionPage: {
            executions: components["schemas"]["Execution"][];
            next?: string;
        };
        Case: {
            args?: string[];
            expected?: string;
            expected_base64?: string;
            stdin?: string;
            stdin_base64?: string;
        };
        InputFile: {
            base64?: string;
            mode?: string;
            path: string;
            text?: string;
        };
        Limits: {
            cpu_ms?: number;
            cpus?: number;
            disk_mb?: number;
            memory_mb?: number;
            output_bytes?: number;
            processes?: number;
            timeout_ms?: number;
        };
        Checker: {
            code: string;
            files?: components["schemas"]["InputFile"][];
            /**
             * @example bash
             * @example c
             * @example cpp
             * @example go
             * @example go_test
             * @example java
             * @example javascript
             * @example lua
             * @example perl
             * @example php
             * @example pytest
             * @example python
             * @example r
             * @example ruby
             * @example rust
             * @example typescript
             */
            language?: string;
            limits?: components["schemas"]["Limits"];
        };
        Request: {
            args?: string[];
            cases?: components["schemas"]["Case"][];
            checker?: components["schemas"]["Checker"];
            code?: string;
            collect?: string[];
            command?: string[];
            /** @enum {unknown} */
            compare?: "tokens" | "lines" | "exact";
            compile_limits?: components["schemas"]["Limits"];
            context?: string;
            cwd?: string;
            disk?: boolean;
            env?: {
                [key: string]: string;
            };
            fetch?: string[];
            files?: components["schemas"]["InputFile"][];
            idempotency_key?: string;
            image?: string;
            labels?: {
                [key: string]: string;
            };
            /**
             * @example bash
             * @example c
             * @example cpp
             * @example go
             * @example go_test
             * @example java
             * @example javascript
             * @example lua
             * @example perl
             * @example php
             * @example pytest
             * @example python
             * @example r
             * @example ruby
             * @example rust
             * @example typescript
             */
            language?: string;
            limits?: components["schemas"]["Limits"];
            network?: string;
            queue_timeout_ms?: number;
            retry?: boolean;
            snapshot?: string;
            stdin?: string;
            stdin_base64?: string;
            stop_on_failure?: boolean;
            /** @enum {unknown} */
            tier?: "process" | "container" | "microvm";
            tolerance?: number;
            /** @enum {unknown} */
            user?: "user" | "root";
            warm?: boolean;
        };
        Outcome: {
            checker?: components["schemas"]["Outcome"];
            difference?: components["schemas"]["Difference"];
            exception?: components["schemas"]["Exception"];
            exit_code?: number;
            files?: components["schemas"]["File"][];
            outputs?: ({
                "application/json"?: unknown;
            } & {
                [key: string]: string;
            })[];
            signal?: string;
            /** @enum {unknown} */
            status: "queued" | "running" | "ok" | "error" | "timeout" | "cpu_limit" | "memory_limit" | "compile_error" | "wrong_answer" | "skipped" | "checker_error" | "canceled" | "expired" | "lost";
            stderr: string;
            stderr_base64?: string;
            stderr_dropped_bytes?: number;
            stdout: string;
            stdout_base64?: string;
            stdout_dropped_bytes?: number;
            tests?: components["schemas"]["Test"][];
            usage?: components["schemas"]["Usage"];
        };
        Difference: {
            expected: string;
            got: string;
            line: number;
            token?: number;
        };
        Exception: {
            message: string;
            name: string;
            traceback: string;
        };
        File: {
            base64: string;
            path: string;
        };
        Test: {
            message?: string;
            name: string;
            /** @enum {unknown} */
            status: "passed" | "failed" | "error" | "skipped";
            suite?: string;
            wall_ms: number;
        };
        Usage: {
            cpu_ms: number;
            peak_memory_bytes: number;
            wall_ms: number;
        };
        Restored: {
            snapshot: string;
            /** Format: date-time */
            taken_at: string;
        };
        Timing: {
            cpu_wait_ms?: number;
            queue_ms: number;
            run_ms: number;
            start_ms: number;
        };
        Result: {
            attempt?: number;
            cases?: components["schemas"]["Outcome"][];
            checker?: components["schemas"]["Outcome"];
            compile?: components["schemas"]["Outcome"];
            difference?: components["schemas"]["Difference"];
            exception?: components["schemas"]["Exception"];
            execution_count?: number;
            exit_code?: number;
            files?: components["schemas"]["File"][];
            id: string;
            image_changed?: boolean;
            image_digest?: string;
            isolation?: string;
            labels?: {
                [key: string]: string;
            };
            omitted?: string[];
            outputs?: ({
                "application/json"?: unknown;
            } & {
                [key: string]: string;
            })[];
            passed?: number;
            reason?: string;
            restored?: components["schemas"]["Restored"];
            signal?: string;
            size_bytes?: number;
            state_kept?: boolean;
            /** @enum {unknown} */
            status: "queued" | "running" | "ok" | "error" | "timeout" | "cpu_limit" | "memory_limit" | "compile_error" | "wrong_answer" | "skipped" | "checker_error" | "canceled" | "expired" | "lost";
            stderr: string;
            stderr_base64?: string;
            stderr_dropped_bytes?: number;
            stdout: string;
            stdout_base64?: string;
            stdout_dropped_bytes?: number;
            tests?: components["schemas"]["Test"][];
            /** @enum {unknown} */
            tier?: "process" | "container" | "microvm";
            timing?: components["schemas"]["Timing"];
            trace_id?: string;
            usage?: components["schemas"]["Usage"];
            worker?: string;
        };
        Batch: {
            concurrency?: number;
            executions: components["schemas"]["Request"][];
            idempotency_key?: string;
        };
        BatchError: {
            error: components["schemas"]["Error"];
            id?: string;
        };
        Program: {
            args?: string[];
            code?: string;
            command?: string[];
            truncated?: boolean;
        };
        ExecutionDetails: {
            cases?: number;
            cpu_ms?: number;
            /** Format: date-time */
            created_at: string;
            duration_ms?: number;
            /** Format: date-time */
            ended_at?: string;
            exception?: string;
            exit_code?: number;
            id: string;
            image?: string;
            labels?: {
                [key: string]: string;
            };
            /**
             * @example bash
             * @example c
             * @example cpp
             * @example go
             * @example go_test
             * @example java
             * @example javascript
             * @example lua
             * @example perl
             * @example php
             * @example pytest
             * @example python
             * @example r
             * @example ruby
             * @example rust
             * @example typescript
             */
            language?: string;
            passed?: number;
            peak_memory_bytes?: number;
            program?: components["schemas"]["Program"];
            reason?: string;
            session?: string;
            signal?: string;
            /** Format: date-time */
            started_at?: string;
            /** @enum {unknown} */
            status: "queued" | "running" | "ok" | "error" | "timeout" | "cpu_limit" | "memory_limit" | "compile_error" | "wrong_answer" | "skipped" | "checker_error" | "canceled" | "expired" | "lost";
            tenant: string;
            /** @enum {unknown} */
            tier: "process" | "container" | "microvm";
            trace_id?: string;
            worker?: string;
        };
        Egress: {
            allow?: string[];
            deny?: string[];
        };
        PortSettings: {
            host?: string;
            public?: boolean;
            stay_paused?: boolean;
        };
        Session: {
            /** Format: date-time */
            created_at: string;
            egress?: components["schemas"]["Egress"];
            /** Format: date-time */
            expires_at: string;
            forked_from?: string;
            id: string;
            idle_timeout_ms: number;
            image?: string;
            image_changed?: boolean;
            image_digest?: string;
            isolation: string;
            labels?: {
                [key: string]: string;
            };
            limits: components["schemas"]["Limits"];
            memory_kept?: boolean;
            memory_reason?: string;
            metadata?: {
                [key: string]: string;
            };
            network?: string;
            /** @enum {unknown} */
            on_idle?: "delete" | "pause";
            pause_after_ms?: number;
            pause_files_only?: boolean;
            /** Format: date-time */
            pauses_at?: string;
            port_token?: string;
            ports?: components["schemas"]["PortSettings"];
            restored?: components["schemas"]["Restored"];
            snapshot?: string;
            snapshot_every_ms?: number;
            /** @enum {unknown} */
            state?: "running" | "paused";
            tenant?: string;
            /** @enum {unknown} */
            tier: "process" | "container" | "microvm";
            worker: string;
        };
        SessionRequest: {
            egress?: components["schemas"]["Egress"];
            env?: {
                [key: string]: string;
            };
            idempotency_key?: string;
            idle_timeout_ms?: number;
            image?: string;
            labels?: {
                [key: string]: string;
            };
            lifetime_ms?: number;
            limits?: components["schemas"]["Limits"];
            metadata?: {
                [key: string]: string;
            };
            network?: string;
            /** @enum {unknown} */
            on_idle?: "delete" | "pause";
            pause_after_ms?: number;
            pause_files_only?: boolean;
            ports?: components["schemas"]["PortSettings"];
            snapshot?: string;
            snapshot_every_ms?: number;
            /** @enum {unknown} */
            tier?: "process" | "container" | "microvm";
        };
        Lifetimes: {
            idle_timeout_ms?: number;
            lifetime_ms?: number;
            pause_after_ms?: number;
        };
        FileInfo: {
            group?: string;
            metadata?: {
                [key: string]: string;
            };
            mode: number;
            /** Format: date-time */
            modified_at: string;
            name: string;
            owner?: string;
            path: string;
            size_bytes: number;
            target?: string;
            /** @enum {unknown} */
            type: "file" | "folder" | "link" | "other";
        };
        PauseRequest: {
            memory?: boolean;
        };
        SnapshotRequest: {
            memory?: boolean;
            name?: string;
        };
        Snapshot: {
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            expires_at?: string;
            id: string;
            image?: string;
            limits: components["schemas"]["Limits"];
            memory_kept: boolean;
            memory_reason?: string;
            name?: string;
            parent?: string;
            restored?: components["schemas"]["Restored"];
            session?: string;
            stored_bytes: number;
            tenant?: string;
            /** @enum {unknown} */
            tier: "process" | "container" | "microvm";
        };
        ForkRequest: {
            count?: number;
        };
        RollbackRequest: {
            snapshot: string;
        };
        Sample: {
            /** Format: date-time */
            at: string;
            cpus: number;
            disk_bytes: number;
            memory_bytes: number;
        };
        Context: {
            cwd?: string;
            /**
             * @example bash
             * @example c
             * @example cpp
             * @example go
             * @example go_test
             * @example java
             * @example javascript
             * @example lua
             * @example perl
             * @example php
             * @example pytest
             * @example python
             * @example r
             * @example ruby
             * @example rust
             * @example typescript
             */
            language?: string;
            name: string;
        };
        Exit: {
            exit_code?: number;
            signal?: string;
        };
        TerminalSize: {
            cols: number;
            rows: number;
        };
        Command: {
            command: string[];
            cwd?: string;
            env?: {
                [key: string]: string;
            };
            exit?: components["schemas"]["Exit"];
            open_stdin?: boolean;
            pid: number;
            tag?: string;
            terminal?: components["schemas"]["TerminalSize"];
            /** @enum {unknown} */
            user?: "user" | "root";
        };
        CommandRequest: {
            command: string[];
            cwd?: string;
            env?: {
                [key: string]: string;
            };
            open_stdin?: boolean;
            tag?: string;
            terminal?: components["schemas"]["TerminalSize"];
            /** @enum {unknown} */
            user?: "user" | "root";
        };
        Event: {
            attempt?: number;
            base64?: string;
            case?: number;
            error?: components["schemas"]["Error"];
            id?: string;
            index?: number;
            last_expression?: boolean;
            output?: {
                "application/json"?: unknown;
            } & {
                [key: string]: string;
            };
            result?: components["schemas"]["Result"];
            seq: number;
            text?: string;
            /** @enum {unknown} */
            type: "stdout" | "stderr" | "output" | "result" | "error";
        };
        CommandOutput: {
            events: components["schemas"]["Event"][];
            exit?: components["schemas"]["Exit"];
            missed?: boolean;
            next: string;
        };
        Input: {
            base64?: string;
            close?: boolean;
            text?: string;
        };
        SignalRequest: {
            signal: string;
        };
        WatchRequest: {
            path: string;
            recursive?: boolean;
            /** @enum {unknown} */
            user?: "user" | "root";
        };
        Watch: {
            id: string;
        };
        Change: {
            name: string;
            path: string;
            /** @enum {unknown} */
            type: "create" | "write" | "remove" | "rename" | "chmod";
        };
        Changes: {
            changes: components["schemas"]["Change"][];
            missed?: boolean;
            next: string;
        };
        PortRequest: {
            port: number;
        };
        Port: {
            token: string;
            url: string;
        };
        Connection: {
            id: string;
        };
        Received: {
            base64?: string;
            closed?: boolean;
            next: string;
        };
        Sending: {
            base64?: string;
            close?: boolean;
            offset?: number;
            text?: string;
        };
        BuildStep: {
            cached: boolean;
            instruction: string;
            line: number;
            wall_ms: number;
        };
        Image: {
            /** Format: date-time */
            created_at?: string;
            digest: string;
            labels?: {
                [key: string]: string;
            };
            languages?: string[];
            name: string;
            /** @enum {unknown} */
            scope: "tenant" | "fleet" | "worker";
            size_bytes?: number;
            source?: string;
            steps?: components["schemas"]["BuildStep"][];
            tenant?: string;
            warm?: boolean;
            work_dir?: string;
        };
        ImageRequest: {
            build_args?: {
                [key: string]: string;
            };
            config_base64?: string;
            context?: string[];
            dockerfile?: string;
            files?: components["schemas"]["InputFile"][];
            image?: string;
            labels?: {
                [key: string]: string;
            };
            limits?: components["schemas"]["Limits"];
            name: string;
            network?: string;
            no_cache?: boolean;
            preload?: string[];
            registry?: string;
            snapshot?: string;
            target?: string;
            /** @enum {unknown} */
            tier?: "process" | "container" | "microvm";
        };
        BuildLog: {
            digest?: string;
            /** Format: date-time */
            ended_at: string;
            error?: string;
            log: string;
            name: string;
            /** Format: date-time */
            started_at: string;
            /** @enum {unknown} */
            status: "queued" | "running" | "ok" | "error" | "timeout" | "cpu_limit" | "memory_limit" | "compile_error" | "wrong_answer" | "skipped" | "checker_error" | "canceled" | "expired" | "lost";
            tenant?: string;
            truncated?: boolean;
        };
        Layer: {
            digest: string;
            size_bytes: number;
        };
        TierStatus: {
            backlog: number;
            oldest_job_ms: number;
            running: number;
            slots: number;
            /** @enum {unknown} */
            tier: "process" | "container" | "microvm";
            warm: number;
            workers: number;
        };
        CataloguePool: {
            cache_bytes: number;
            isolation: string;
            loaded: number;
            problem?: string;
            /** @enum {unknown} */
            tier: "process" | "container" | "microvm";
            warm: number;
        };
        Pool: {
            image?: string;
            isolation: string;
            languages?: string[];
            problem?: string;
            /** @enum {unknown} */
            tier: "process" | "container" | "microvm";
            warm: number;
        };
        WorkerStatus: {
            catalogue?: components["schemas"]["CataloguePool"][];
            cordoned?: boolean;
            draining?: boolean;
            name: string;
            pools: components["schemas"]["Pool"][];
            running: number;
            sessions: number;
            slots: number;
            version: string;
        };
        Fleet: {
            tiers: components["schemas"]["TierStatus"][];
            workers: components["schemas"]["WorkerStatus"][];
        };
        ActivityPoint: {
            /** Format: date-time */
            at: string;
            backlog: number;
            ended: {
                [key: string]: number;
            };
            latency_p50_ms?: number;
            latency_p95_ms?: number;
            latency_p99_ms?: number;
            running: number;
            sessions: number;
        };
        Activity: {
            points: components["schemas"]["ActivityPoint"][];
            step_ms: number;
        };
        Rules: {
            allow_builds: boolean;
            allow_public_ports: boolean;
            allow_root?: boolean;
            default_limits?: components["schemas"]["Limits"];
            /** @enum {unknown} */
            default_tier?: "process" | "container" | "microvm";
            images?: string[];
            max_images: number;
            max_limits?: components["schemas"]["Limits"];
            max_queued: number;
            max_running?: number;
            max_session_lifetime_ms?: number;
            max_sessions: number;
            max_store_mb?: number;
            /** @enum {unknown} */
            minimum_tier?: "process" | "container" | "microvm";
            networks?: string[];
        };
        Caller: {
            /** @enum {unknown} */
            default_tier?: "process" | "container" | "microvm";
            keyless: boolean;
            name: string;
            operator: boolean;
            rules: components["schemas"]["Rules"];
            tenant: string;
        };
        TenantUsage: {
            cpu_ms: number;
            executions: number;
            images: number;
            memory_mb_ms: number;
            paused_sessions: number;
            queued: number;
            result_bytes: number;
            rules?: components["schemas"]["Rules"];
            running: number;
            session_ms: number;
            sessions: number;
            snapshot_bytes: number;
            stored_bytes: number;
            tenant: string;
        };
        UsageReport: {
            /** Format: date-time */
            since: string;
            tenants: components["schemas"]["TenantUsage"][];
            /** Format: date-time */
            until: string;
        };
    };
    responses: {
        /** @description The result, whatever the program did. */
        Run: {
            headers: {
                [name: string]: unknown;
            };
            content: {
                "application/json": components["schemas"]["Result"];
                "text/event-stream": string;
            };
        };
        /** @description The execution. */
        Result: {
            headers: {
                [name: string]: unknown;
            };
            content: {
                "application/json": components["schemas"]["Result"];
            };
        };
        /** @description The session. */
        Session: {
            headers: {
                [name: string]: unknown;
            };
            content: {
                "application/json": components["schemas"]["Session"];
            };
        };
        /** @description The sessions. */
        Sessions: {
            headers: {
                [name: string]: unknown;
            };
            content: {
                "application/json": {
                    sessions: components["schemas"]["Session"][];
                };
            };
        };
        /** @description The snapshot. */
        Snapshot: {
            headers: {
                [name: string]: unknown;
            };
            content: {
                "application/json": components["schemas"]["Snapshot"];
            };
        };
        /** @description The image. */
        Image: {
            headers: {
                [name: string]: unknown;
            };
            content: {
                "application/json": components["schemas"]["Image"];
            };
        };
        /** @description The layer. */
        Layer: {
            headers: {
                [name: string]: unknown;
            };
            content: {
                "application/json": components["schemas"]["Layer"];
            };
        };
        /** @description The worker. */
        Worker: {
            headers: {
                [name: string]: unknown;
            };
            content: {
                "application/json": components["schemas"]["WorkerStatus"];
            };
        };
        /** @description A refusal, with status 400, 401, 403, 404, 409, 410, 413, 422, 429, 503 or 507. */
        Refusal: {
            headers: {
                /** @description Seconds to wait after a 429. */
                "Retry-After"?: number;
                [name: string]: unknown;
            };
            content: {
                "application/json": {
                    error: components["schemas"]["Error"];
                };
            };
        };
    };
    parameters: {
        id: string;
        /** @description Slashes may be escaped, and must be in a name that ends in /archive. */
        name: string;
        /** @description The worker's name. */
        worker: string;
        /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
        tenant: string;
        /** @description From then on: a time in RFC 3339, a day, or how long ago, such as 15m or 7d. */
        since: string;
        /** @description Before then, written like since. */
        until: string;
        pid: number;
        /** @description The next of an earlier answer. Without it reading begins at the start. */
        from: string;
        /** @description How long to wait if there is nothing yet. */
        wait_ms: number;
        /** @description The default is that of a build that names none. */
        tier: "process" | "container" | "microvm";
        encoding: "identity" | "gzip" | "zstd";
    };
    requestBodies: {
        Layer: {
            content: {
                "application/x-tar": unknown;
            };
        };
        Request: {
            content: {
                /**
                 * @example {
                 *       "code": "print(6 * 7)"
                 *     }
                 */
                "application/json": components["schemas"]["Request"];
            };
        };
    };
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export interface operations {
    listExecutions: {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
                /** @description Only those that have one of these. */
                status?: string[];
                /** @description Only those that have each KEY=VALUE. */
                label?: string[];
                /** @description Only the cells of this session. */
                session?: string;
                /** @description From then on: a time in RFC 3339, a day, or how long ago, such as 15m or 7d. */
                since?: components["parameters"]["since"];
                /** @description Before then, written like since. */
                until?: components["parameters"]["until"];
                limit?: number;
                /** @description The next of the page before. */
                cursor?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ExecutionPage"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    execute: {
        parameters: {
            query?: {
                /** @description false answers once the job is durable. */
                wait?: boolean;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: components["requestBodies"]["Request"];
        responses: {
            200: components["responses"]["Run"];
            202: components["responses"]["Result"];
            default: components["responses"]["Refusal"];
        };
    };
    runBatch: {
        parameters: {
            query?: {
                /** @description false answers once the jobs are durable. */
                wait?: boolean;
            };
            header?: {
                /** @description The same as the batch's idempotency_key. */
                "Idempotency-Key"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "executions": [
                 *         {
                 *           "code": "print(1)"
                 *         },
                 *         {
                 *           "code": "print(2)"
                 *         }
                 *       ]
                 *     }
                 */
                "application/json": components["schemas"]["Batch"];
            };
        };
        responses: {
            /** @description The results, whatever the programs did. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["BatchResults"];
                    "text/event-stream": string;
                };
            };
            /** @description The id and status of each job. */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["BatchResults"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    getResult: {
        parameters: {
            query?: {
                /** @description true answers once the execution has ended. */
                wait?: boolean;
            };
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: components["responses"]["Result"];
            default: components["responses"]["Refusal"];
        };
    };
    cancel: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: components["responses"]["Result"];
            default: components["responses"]["Refusal"];
        };
    };
    getExecution: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The execution, without its output. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ExecutionDetails"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    listSessions: {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
                /** @description Only sessions that have each KEY=VALUE. */
                label?: string[];
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: components["responses"]["Sessions"];
            default: components["responses"]["Refusal"];
        };
    };
    createSession: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["SessionRequest"];
            };
        };
        responses: {
            201: components["responses"]["Session"];
            default: components["responses"]["Refusal"];
        };
    };
    getSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: components["responses"]["Session"];
            default: components["responses"]["Refusal"];
        };
    };
    deleteSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The session has ended. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
    extendSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["Lifetimes"];
            };
        };
        responses: {
            200: components["responses"]["Session"];
            default: components["responses"]["Refusal"];
        };
    };
    executeCell: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody: components["requestBodies"]["Request"];
        responses: {
            200: components["responses"]["Run"];
            default: components["responses"]["Refusal"];
        };
    };
    readFile: {
        parameters: {
            query?: {
                /** @description Whose rights the call has. The policy decides on root. */
                user?: "user" | "root";
            };
            header?: never;
            path: {
                id: components["parameters"]["id"];
                /** @description Absolute, or relative to the home folder. Slashes may be escaped. */
                path: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description A file's bytes, or a folder's entries. */
            200: {
                headers: {
                    "Sandfleet-File-Type"?: "file" | "folder";
                    [name: string]: unknown;
                };
                content: {
                    "application/octet-stream": unknown;
                    "application/json": {
                        entries: components["schemas"]["FileInfo"][];
                    };
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    writeFile: {
        parameters: {
            query?: {
                /** @description Whose rights the call has. The policy decides on root. */
                user?: "user" | "root";
                /** @description In octal, such as 0755. */
                mode?: string;
                /** @description Each KEY=VALUE to keep with the file. */
                metadata?: string[];
            };
            header?: never;
            path: {
                id: components["parameters"]["id"];
                /** @description Absolute, or relative to the home folder. Slashes may be escaped. */
                path: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/octet-stream": unknown;
            };
        };
        responses: {
            /** @description The file as written. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["FileInfo"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    removeFile: {
        parameters: {
            query?: {
                /** @description Whose rights the call has. The policy decides on root. */
                user?: "user" | "root";
            };
            header?: never;
            path: {
                id: components["parameters"]["id"];
                /** @description Absolute, or relative to the home folder. Slashes may be escaped. */
                path: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It is gone. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
    pauseSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["PauseRequest"];
            };
        };
        responses: {
            200: components["responses"]["Session"];
            default: components["responses"]["Refusal"];
        };
    };
    resumeSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: components["responses"]["Session"];
            default: components["responses"]["Refusal"];
        };
    };
    snapshotSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["SnapshotRequest"];
            };
        };
        responses: {
            201: components["responses"]["Snapshot"];
            default: components["responses"]["Refusal"];
        };
    };
    forkSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["ForkRequest"];
            };
        };
        responses: {
            201: components["responses"]["Sessions"];
            default: components["responses"]["Refusal"];
        };
    };
    rollbackSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["RollbackRequest"];
            };
        };
        responses: {
            200: components["responses"]["Session"];
            default: components["responses"]["Refusal"];
        };
    };
    setEgress: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Egress"];
            };
        };
        responses: {
            200: components["responses"]["Session"];
            default: components["responses"]["Refusal"];
        };
    };
    getUsage: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The samples so far, oldest first. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        samples: components["schemas"]["Sample"][];
                    };
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    listContexts: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The contexts. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        contexts: components["schemas"]["Context"][];
                    };
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    deleteContext: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                context: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It has ended. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
    listCommands: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The commands, oldest first. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        commands: components["schemas"]["Command"][];
                    };
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    startCommand: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["CommandRequest"];
            };
        };
        responses: {
            /** @description The command. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Command"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    readOutput: {
        parameters: {
            query?: {
                /** @description The next of an earlier answer. Without it reading begins at the start. */
                from?: components["parameters"]["from"];
                /** @description How long to wait if there is nothing yet. */
                wait_ms?: components["parameters"]["wait_ms"];
            };
            header?: never;
            path: {
                id: components["parameters"]["id"];
                pid: components["parameters"]["pid"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The part. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CommandOutput"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    sendInput: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                pid: components["parameters"]["pid"];
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Input"];
            };
        };
        responses: {
            /** @description It has been written. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
    sendSignal: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                pid: components["parameters"]["pid"];
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SignalRequest"];
            };
        };
        responses: {
            /** @description It has been sent. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
    resizeTerminal: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                pid: components["parameters"]["pid"];
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["TerminalSize"];
            };
        };
        responses: {
            /** @description It has the new size. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
    createWatch: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["WatchRequest"];
            };
        };
        responses: {
            /** @description The watch. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Watch"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    readChanges: {
        parameters: {
            query?: {
                /** @description The next of an earlier answer. Without it reading begins at the start. */
                from?: components["parameters"]["from"];
                /** @description How long to wait if there is nothing yet. */
                wait_ms?: components["parameters"]["wait_ms"];
            };
            header?: never;
            path: {
                id: components["parameters"]["id"];
                watch: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The changes. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Changes"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    deleteWatch: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                watch: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It has ended. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
    getPort: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["PortRequest"];
            };
        };
        responses: {
            /** @description The port. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Port"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    connect: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["PortRequest"];
            };
        };
        responses: {
            /** @description The connection. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Connection"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    receive: {
        parameters: {
            query?: {
                /** @description The next of an earlier answer. Without it reading begins at the start. */
                from?: components["parameters"]["from"];
                /** @description How long to wait if there is nothing yet. */
                wait_ms?: components["parameters"]["wait_ms"];
            };
            header?: never;
            path: {
                id: components["parameters"]["id"];
                connection: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The bytes. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Received"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    send: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                connection: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Sending"];
            };
        };
        responses: {
            /** @description They are on their way. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
    disconnect: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
                connection: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It is closed. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
    listSnapshots: {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The snapshots. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        snapshots: components["schemas"]["Snapshot"][];
                    };
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    getSnapshot: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: components["responses"]["Snapshot"];
            default: components["responses"]["Refusal"];
        };
    };
    deleteSnapshot: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: components["parameters"]["id"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It is gone. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
    listImages: {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The images. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        images: components["schemas"]["Image"][];
                    };
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    createImage: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "name": "mine",
                 *       "dockerfile": "FROM base\nRUN touch /ready"
                 *     }
                 */
                "application/json": components["schemas"]["ImageRequest"];
            };
        };
        responses: {
            /** @description The log, for a caller that accepts events. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": string;
                };
            };
            201: components["responses"]["Image"];
            default: components["responses"]["Refusal"];
        };
    };
    getImage: {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
            };
            header?: never;
            path: {
                /** @description Slashes may be escaped, and must be in a name that ends in /archive. */
                name: components["parameters"]["name"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: components["responses"]["Image"];
            default: components["responses"]["Refusal"];
        };
    };
    deleteImage: {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
            };
            header?: never;
            path: {
                /** @description Slashes may be escaped, and must be in a name that ends in /archive. */
                name: components["parameters"]["name"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It is gone. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
    exportImage: {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
            };
            header?: never;
            path: {
                /** @description Slashes may be escaped, and must be in a name that ends in /archive. */
                name: components["parameters"]["name"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description A tar of an OCI layout. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/x-tar": unknown;
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    getBuildLog: {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
            };
            header?: never;
            path: {
                /** @description Slashes may be escaped, and must be in a name that ends in /archive. */
                name: components["parameters"]["name"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The log. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["BuildLog"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    postLayer: {
        parameters: {
            query?: {
                /** @description The default is that of a build that names none. */
                tier?: components["parameters"]["tier"];
            };
            header?: {
                "Content-Encoding"?: components["parameters"]["encoding"];
            };
            path?: never;
            cookie?: never;
        };
        requestBody: components["requestBodies"]["Layer"];
        responses: {
            200: components["responses"]["Layer"];
            default: components["responses"]["Refusal"];
        };
    };
    getLayer: {
        parameters: {
            query?: {
                /** @description The default is that of a build that names none. */
                tier?: components["parameters"]["tier"];
            };
            header?: never;
            path: {
                /** @description That of the uncompressed tar. */
                digest: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: components["responses"]["Layer"];
            default: components["responses"]["Refusal"];
        };
    };
    putLayer: {
        parameters: {
            query?: {
                /** @description The default is that of a build that names none. */
                tier?: components["parameters"]["tier"];
            };
            header?: {
                "Content-Encoding"?: components["parameters"]["encoding"];
            };
            path: {
                /** @description That of the uncompressed tar. */
                digest: string;
            };
            cookie?: never;
        };
        requestBody: components["requestBodies"]["Layer"];
        responses: {
            200: components["responses"]["Layer"];
            default: components["responses"]["Refusal"];
        };
    };
    getFleet: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The fleet. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Fleet"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    getActivity: {
        parameters: {
            query?: {
                /** @description How far back. */
                window_ms?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The points. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Activity"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    getCaller: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The caller. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Caller"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    getUsageReport: {
        parameters: {
            query?: {
                /** @description For an operator, whose work is meant. A tenant finds nothing of another's. */
                tenant?: components["parameters"]["tenant"];
                /** @description From then on: a time in RFC 3339, a day, or how long ago, such as 15m or 7d. */
                since?: components["parameters"]["since"];
                /** @description Before then, written like since. */
                until?: components["parameters"]["until"];
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description A row for each tenant that the caller may see. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["UsageReport"];
                };
            };
            default: components["responses"]["Refusal"];
        };
    };
    cordonWorker: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The worker's name. */
                name: components["parameters"]["worker"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: components["responses"]["Worker"];
            default: components["responses"]["Refusal"];
        };
    };
    uncordonWorker: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The worker's name. */
                name: components["parameters"]["worker"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: components["responses"]["Worker"];
            default: components["responses"]["Refusal"];
        };
    };
    drainWorker: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The worker's name. */
                name: components["parameters"]["worker"];
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: components["responses"]["Worker"];
            default: components["responses"]["Refusal"];
        };
    };
    health: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It is alive. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
        };
    };
    ready: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It can. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: components["responses"]["Refusal"];
        };
    };
}
