package queue

import (
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const dispatcherUser = "dispatcher"

func workerUser(tier schema.Tier) string { return "worker-" + string(tier) }
func inbox(user string) string           { return "sandfleet.inbox." + user }

// Grant is all that one NATS user needs to be allowed.
type Grant struct {
	User               string
	Publish, Subscribe []string
}

// TenantGrant lets a tenant call the API as itself and read its own answers.
func TenantGrant(tenant string) Grant {
	return Grant{
		User:      tenant,
		Publish:   []string{wire.SubjectPrefix + tenant + ".>"},
		Subscribe: []string{wire.InboxPrefix(tenant) + ".>"},
	}
}

// DispatcherGrant covers the fleet's own streams and the tenants' inboxes.
func DispatcherGrant(tenants []string) Grant {
	g := Grant{User: dispatcherUser, Subscribe: []string{inbox(dispatcherUser) + ".>"}, Publish: []string{"$JS.API.INFO", makingSubject("*")}}
	for _, kind := range []string{"api", "stored", "events", "reports", "replies", "reads"} {
		g.Subscribe = append(g.Subscribe, "sandfleet."+kind+".>")
	}
	for _, kind := range []string{"jobs", "inputs", "results", "outputs", "sessions", "pools", "images", "notes", "notices", "questions", "calls", "replies"} {
		g.Publish = append(g.Publish, "sandfleet."+kind+".>")
	}
	streams := []string{poolsStream, seatsStream, imagesStream, notesStream}
	for _, tier := range schema.Tiers() {
		jobs := jobsStream(tier)
		streams = append(streams, jobs, inputsStream(tier), resultsStream(tier), sessionsStream(tier))
		g.Publish = append(g.Publish,
			"$JS.API.CONSUMER.CREATE."+jobs+".>", "$JS.API.CONSUMER.INFO."+jobs+".*", "$JS.API.CONSUMER.LIST."+jobs, "$JS.API.CONSUMER.DELETE."+jobs+".*",
			"$JS.API.STREAM.MSG.DELETE."+jobs, "$JS.API.STREAM.PURGE."+jobs, "$JS.API.STREAM.PURGE."+inputsStream(tier))
	}
	for _, stream := range streams {
		for _, call := range []string{"INFO", "CREATE", "UPDATE", "MSG.GET"} {
			g.Publish = append(g.Publish, "$JS.API.STREAM."+call+"."+stream)
		}
	}
	for _, tier := range schema.Tiers() {
		g.Publish = append(g.Publish, dispatcherSnapshotRights(tier)...)
	}
	for _, tenant := range tenants {
		g.Publish = append(g.Publish, wire.InboxPrefix(tenant)+".>")
	}
	return g
}

// WorkerGrant lets a worker take one tier's jobs and store their results. It
// can create no job, stream or consumer.
func WorkerGrant(tier schema.Tier) Grant {
	jobs := jobsStream(tier)
	g := Grant{
		User:      workerUser(tier),
		Subscribe: []string{inbox(workerUser(tier)) + ".>", vacatedSubject("*")},
		Publish: []string{
			"$JS.API.CONSUMER.LIST." + jobs, "$JS.API.CONSUMER.MSG.NEXT." + jobs + ".*", "$JS.API.STREAM.MSG.GET." + jobs,
			// The second form of an ack's subject has a domain and an account first.
			"$JS.ACK." + jobs + ".*.*.*.*.*.*", "$JS.ACK.*.*." + jobs + ".>",
			"$JS.API.STREAM.MSG.GET." + inputsStream(tier), "$JS.API.STREAM.PURGE." + inputsStream(tier),
			"$JS.API.STREAM.MSG.GET." + resultsStream(tier), "$JS.API.STREAM.MSG.GET." + sessionsStream(tier),
			"$JS.API.STREAM.MSG.DELETE." + seatsStream, seatSubject("*", "*"), vacatedSubject("*"),
		},
	}
	for _, stream := range []string{jobs, inputsStream(tier), resultsStream(tier), sessionsStream(tier), seatsStream} {
		g.Publish = append(g.Publish, "$JS.API.STREAM.INFO."+stream)
	}
	for _, kind := range []string{"results", "outputs", "sessions", "events", "reports", "questions", "replies", "reads"} {
		g.Publish = append(g.Publish, subject(kind, tier, ">"))
	}
	for _, kind := range []string{"notices", "questions", "calls", "replies"} {
		g.Subscribe = append(g.Subscribe, subject(kind, tier, ">"))
	}
	g.Publish = append(g.Publish, snapshotRights(tier)...)
	return g
}
