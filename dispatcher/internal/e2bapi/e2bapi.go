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
)

const (
	// envdVersion decides which features the SDKs use. This one has streamed
	// uploads, and comes before metadata on files.
	envdVersion = "0.5.7"
	home        = "/home/user"
	userName    = "user"
)

type server struct {
	gate   door.Gate
	log    hclog.Logger
	builds *background
}

// Register adds E2B's routes to mux. Call stop to end the builds that run in the background.
func Register(mux *http.ServeMux, gate door.Gate, log hclog.Logger) (stop func()) {
	s := &server{gate: gate, log: log, builds: newBackground()}
	for _, version := range []string{"", "/v2"} {
		mux.Handle("POST "+version+"/sandboxes", s.control(createSandbox))
		mux.Handle("GET "+version+"/sandboxes", s.control(listSandboxes))
		mux.Handle("POST "+version+"/sandboxes/{id}/connect", s.control(connectSandbox))
	}
	mux.Handle("GET /sandboxes/{id}", s.control(getSandbox))
	mux.Handle("DELETE /sandboxes/{id}", s.control(killSandbox))
	mux.Handle("POST /sandboxes/{id}/timeout", s.control(setTimeout))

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

	mux.Handle("POST /execute", s.inside(execute))
	mux.Handle("POST /contexts", s.inside(createContext))
	mux.Handle("GET /contexts", s.inside(listContexts))
	mux.Handle("DELETE /contexts/{id}", s.inside(removeContext))
	mux.Handle("POST /contexts/{id}/restart", s.inside(restartContext))

	mux.Handle("GET /health", s.inside(health))
	mux.Handle("GET /files", s.inside(download))
	mux.Handle("POST /files", s.inside(upload))
	mux.Handle("POST /filesystem.Filesystem/", s.service(filesystemMethods()))
	mux.Handle("POST /process.Process/", s.service(s.processMethods()))

	for _, path := range []string{
		"/sandboxes/", "/v2/sandboxes/", "/unstable/sandboxes/", "/snapshots", "/secrets", "/secrets/", "/volumes", "/volumes/",
		"/default-templates", "/templates", "/templates/", "/v2/templates", "/v2/templates/", "/v3/templates",
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			refuse(w, r, unsupported(r.Method+" "+r.URL.Path))
		})
	}
	return s.builds.stop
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

func health(w http.ResponseWriter, _ *http.Request, _ sandbox) error {
	w.WriteHeader(http.StatusNoContent)
	return nil
}
