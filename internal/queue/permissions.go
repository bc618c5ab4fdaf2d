package queue

import (
	"slices"
	"strings"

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

// DispatcherGrant covers the fleet's own streams and the tenants' inboxes. Like the grants
// of a tier, it names each partition, since a stream's name takes no wildcard.
func DispatcherGrant(tenants []string, partitions int) Grant {
	g := FleetGrant(tenants)
	for _, tier := range schema.Tiers() {
		own := TierGrant(tier, partitions)
		g.Publish, g.Subscribe = append(g.Publish, own.Publish...), append(g.Subscribe, own.Subscribe...)
	}
	// In a single account, one wildcard stands for all tiers.
	for _, kind := range heardKinds {
		g.Subscribe = append(slices.DeleteFunc(g.Subscribe, func(s string) bool { return strings.HasPrefix(s, "sandfleet."+kind+".") }), "sandfleet."+kind+".>")
	}
	slices.Sort(g.Publish)
	slices.Sort(g.Subscribe)
	return Grant{User: dispatcherUser, Publish: slices.Compact(g.Publish), Subscribe: slices.Compact(g.Subscribe)}
}

// heardKinds are the subjects of a tier to which dispatchers listen.
var heardKinds = []string{"stored", "events", "reports", "replies", "reads"}

// FleetGrant is the part of DispatcherGrant that belongs to no tier.
func FleetGrant(tenants []string) Grant {
	g := streamsGrant(FleetUser, poolsStream, imagesStream, notesStream)
	g.Subscribe = append(g.Subscribe, wire.SubjectPrefix+">")
	g.Publish = append(g.Publish, makingSubject("*"), "sandfleet.pools.>", "sandfleet.images.>", notesSubjects)
	for _, tenant := range tenants {
		g.Publish = append(g.Publish, wire.InboxPrefix(tenant)+".>")
	}
	return g
}

// TierGrant is the part of DispatcherGrant that belongs to one tier.
func TierGrant(tier schema.Tier, partitions int) Grant {
	g := streamsGrant(tierUser(tier), tierStreams(tier, partitions)...)
	for _, kind := range heardKinds {
		g.Subscribe = append(g.Subscribe, subject(kind, tier, ">"))
	}
	for _, kind := range []string{"sessions", "notices", "questions", "calls", "replies"} {
		g.Publish = append(g.Publish, subject(kind, tier, ">"))
	}
	for _, p := range partitionsOf(tier, partitions) {
		jobs := p.jobs()
		g.Publish = append(g.Publish,
			p.subject("jobs", ">"), p.subject("inputs", ">"), p.subject("results", ">"), p.subject("outputs", ">"),
			"$JS.API.CONSUMER.CREATE."+jobs+".>", "$JS.API.CONSUMER.INFO."+jobs+".*", "$JS.API.CONSUMER.LIST."+jobs, "$JS.API.CONSUMER.DELETE."+jobs+".*",
			"$JS.API.STREAM.MSG.DELETE."+jobs, "$JS.API.STREAM.PURGE."+jobs, "$JS.API.STREAM.PURGE."+p.inputs())
	}
	g.Publish = append(g.Publish, dispatcherSnapshotRights(tier)...)
	slices.Sort(g.Publish)
	g.Publish = slices.Compact(g.Publish)
	return g
}

// streamsGrant lets a dispatcher make, read, back up and restore streams, and keep the seats.
func streamsGrant(user string, streams ...string) Grant {
	g := Grant{User: user, Subscribe: []string{inbox(dispatcherUser) + ".>"}, Publish: []string{"$JS.API.INFO"}}
	for _, stream := range streams {
		g.Publish = append(g.Publish, "$JS.API.STREAM.SNAPSHOT."+stream, "$JS.SNAPSHOT.ACK."+stream+".>",
			"$JS.API.STREAM.RESTORE."+stream, "$JS.SNAPSHOT.RESTORE."+stream+".*")
	}
	for _, stream := range append(streams, seatsStream) {
		for _, call := range []string{"INFO", "CREATE", "UPDATE", "MSG.GET"} {
			g.Publish = append(g.Publish, "$JS.API.STREAM."+call+"."+stream)
		}
	}
	return g
}

// WorkerGrant lets a worker take one tier's jobs and store their results. It
// can create no job, stream or consumer.
func WorkerGrant(tier schema.Tier, partitions int) Grant {
	g := Grant{
		User:      workerUser(tier),
		Subscribe: []string{inbox(workerUser(tier)) + ".>", vacatedSubject("*")},
		Publish: []string{
			"$JS.API.STREAM.INFO." + sessionsStream(tier), "$JS.API.STREAM.MSG.GET." + sessionsStream(tier),
			"$JS.API.STREAM.INFO." + seatsStream, "$JS.API.STREAM.MSG.DELETE." + seatsStream, seatSubject("*", "*"), vacatedSubject("*"),
		},
	}
	for _, p := range partitionsOf(tier, partitions) {
		jobs := p.jobs()
		g.Publish = append(g.Publish,
			"$JS.API.CONSUMER.LIST."+jobs, "$JS.API.CONSUMER.MSG.NEXT."+jobs+".*",
			// The second form of an ack's subject has a domain and an account first.
			"$JS.ACK."+jobs+".*.*.*.*.*.*", "$JS.ACK.*.*."+jobs+".>",
			"$JS.API.STREAM.PURGE."+p.inputs(), p.subject("results", ">"), p.subject("outputs", ">"))
		for _, stream := range p.streams() {
			g.Publish = append(g.Publish, "$JS.API.STREAM.INFO."+stream, "$JS.API.STREAM.MSG.GET."+stream)
		}
	}
	for _, kind := range []string{"sessions", "events", "reports", "questions", "replies", "reads"} {
		g.Publish = append(g.Publish, subject(kind, tier, ">"))
	}
	for _, kind := range []string{"notices", "questions", "calls", "replies"} {
		g.Subscribe = append(g.Subscribe, subject(kind, tier, ">"))
	}
	g.Publish = append(g.Publish, snapshotRights(tier)...)
	return g
}
