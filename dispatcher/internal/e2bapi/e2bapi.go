// Package e2bapi lets E2B's SDKs use sessions as their sandboxes, and images as their templates.
//
// E2B has three services, which share one port here: the control plane under
// /sandboxes and /templates, the code interpreter under /execute and /contexts,
// and envd, which serves /files, /health and two Connect services.
package e2bapi

import (
	"net/http"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// envdVersion decides which features the SDKs use.
	envdVersion = "0.6.4"
	// A sandbox at E2B has two of the services on these ports.
	envdPort, interpreterPort = 49983, 49999

	home     = "/home/user"
	userName = "user"
)

type server struct {
	gate   door.Gate
	log    hclog.Logger
	builds *background
}

// Door is what the dispatcher needs of this one besides its routes.
type Door struct {
	builds *background
	inside *http.ServeMux
}

// Stop ends the builds that run in the background.
func (d Door) Stop() { d.builds.stop() }

// Listens reports whether the SDKs expect a service on that port of a sandbox.
func (d Door) Listens(port int) bool { return port == envdPort || port == interpreterPort }

// ServeSession answers a request for such a port. It has no route but those that take the sandbox's token.
func (d Door) ServeSession(w http.ResponseWriter, r *http.Request, id string) {
	r.Header.Set(idHeader, id)
	d.inside.ServeHTTP(w, r)
}

// Register adds E2B's routes to mux.
func Register(mux *http.ServeMux, gate door.Gate, log hclog.Logger) Door {
	s := &server{gate: gate, log: log, builds: newBackground()}
	for _, version := range []string{"", "/v2"} {
		mux.Handle("POST "+version+"/sandboxes", s.control(createSandbox))
		mux.Handle("GET "+version+"/sandboxes", s.control(listSandboxes))
		mux.Handle("POST "+version+"/sandboxes/{id}/connect", s.control(connectSandbox))
	}
	mux.Handle("GET /sandboxes/{id}", s.control(getSandbox))
	mux.Handle("DELETE /sandboxes/{id}", s.control(killSandbox))
	mux.Handle("POST /sandboxes/{id}/timeout", s.control(setTimeout))
	mux.Handle("POST /sandboxes/{id}/pause", s.control(pauseSandbox))
	mux.Handle("POST /sandboxes/{id}/resume", s.control(connectSandbox))
	mux.Handle("POST /sandboxes/{id}/fork", s.control(forkSandbox))
	mux.Handle("PUT /sandboxes/{id}/network", s.control(updateNetwork))
	mux.Handle("GET /sandboxes/{id}/metrics", s.control(sandboxMetrics))
	mux.Handle("POST /sandboxes/{id}/snapshots", s.control(createSnapshot))
	mux.Handle("GET /snapshots", s.control(listSnapshots))

	mux.Handle("POST /v3/templates", s.control(orderBuild))
	mux.Handle("GET /templates/{id}/files/{hash}", s.control(s.offerUpload))
	mux.HandleFunc("PUT "+uploadsPath+"{ticket}", s.takeUpload)
	mux.Handle("POST /v2/templates/{id}/builds/{build}", s.control(s.startBuild))
	mux.Handle("GET /templates/{id}/builds/{build}/status", s.control(buildStatus))
	mux.Handle("GET /v2/templates", s.control(listTemplates))
	mux.Handle("GET /v2/templates/{id}", s.control(getTemplate))
	mux.Handle("GET /templates/{id}/{part}", s.control(templatePart))
	mux.Handle("DELETE /templates/{id}", s.control(deleteTemplate))
	mux.Handle("POST /templates/tags", s.control(assignTags))
	mux.Handle("DELETE /templates/tags", s.control(removeTags))

	d := Door{s.builds, http.NewServeMux()}
	s.registerInside(mux)
	s.registerInside(d.inside)

	for _, path := range []string{
		"/sandboxes/", "/v2/sandboxes/", "/unstable/sandboxes/", "/snapshots", "/secrets", "/secrets/", "/volumes", "/volumes/",
		"/default-templates", "/templates", "/templates/", "/v2/templates", "/v2/templates/", "/v3/templates",
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			refuse(w, r, unsupported(r.Method+" "+r.URL.Path))
		})
	}
	return d
}

func (s *server) registerInside(mux *http.ServeMux) {
	mux.Handle("POST /execute", s.inside(execute))
	mux.Handle("POST /contexts", s.inside(createContext))
	mux.Handle("GET /contexts", s.inside(listContexts))
	mux.Handle("DELETE /contexts/{id}", s.inside(removeContext))
	mux.Handle("POST /contexts/{id}/restart", s.inside(restartContext))

	mux.Handle("GET /health", http.HandlerFunc(s.health))
	mux.Handle("GET /files", s.inside(download))
	mux.Handle("POST /files", s.inside(upload))
	mux.Handle("POST /filesystem.Filesystem/", s.service(filesystemMethods()))
	mux.Handle("POST /process.Process/", s.service(s.processMethods()))
}

// templatePart tells apart routes that overlap, which a ServeMux refuses.
func templatePart(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	switch part := r.PathValue("part"); {
	case r.PathValue("id") == "aliases":
		return findAlias(w, r, tenant, part)
	case part == "tags":
		return listTags(w, r, tenant)
	case part == "builds":
		return listBuilds(w, r, tenant)
	}
	return unsupported(r.Method + " " + r.URL.Path)
}

// health does not resume a sandbox.
func (s *server) health(w http.ResponseWriter, r *http.Request) {
	_, info, err := s.authenticate(r)
	if err == nil && info.State == schema.SessionPaused {
		err = door.ErrPaused
	}
	if err != nil {
		refuse(w, r, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
