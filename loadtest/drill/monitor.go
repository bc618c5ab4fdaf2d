package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sandfleet/sandfleet/internal/launch"
)

// jetStream is the part of a NATS server's /jsz page that the drill reads.
type jetStream struct {
	Meta     group `json:"meta_cluster"`
	Accounts []struct {
		Streams []stream `json:"stream_detail"`
	} `json:"account_details"`
}

type group struct{ Leader string }

type stream struct {
	Name    string
	Cluster group
	State   struct {
		Messages int
		LastSeq  int `json:"last_seq"`
	}
	Consumers []struct {
		Name      string
		Cluster   group
		Delivered struct {
			Count int `json:"consumer_seq"`
		}
	} `json:"consumer_detail"`
}

func (n *node) jetStream(ctx context.Context) (meta group, streams []stream, err error) {
	var page jetStream
	err = fetch(ctx, "http://"+n.monitorAddress+"/jsz?accounts=true&streams=true&consumers=true", &page)
	for _, account := range page.Accounts {
		streams = append(streams, account.Streams...)
	}
	return page.Meta, streams, err
}

// leader returns the server whose loss hurts most. Each stream and consumer
// elects its own leader, so it is the one that leads the most traffic.
func (c *cluster) leader(ctx context.Context) (leader *node, label string, err error) {
	err = launch.Await(ctx, "a NATS leader", waitLimit, func(ctx context.Context) error {
		meta, streams, err := c.servers[0].jetStream(ctx)
		if err != nil {
			return err
		}
		traffic, leads := map[string]int{}, map[string][]string{meta.Leader: {"the cluster"}}
		credit := func(g group, name string, messages int) {
			traffic[g.Leader] += messages
			leads[g.Leader] = append(leads[g.Leader], name)
		}
		for _, s := range streams {
			credit(s.Cluster, strings.TrimPrefix(s.Name, "SANDFLEET_"), s.State.LastSeq)
			for _, consumer := range s.Consumers {
				credit(consumer.Cluster, "consumer "+consumer.Name, consumer.Delivered.Count)
			}
		}
		most := 0
		for _, n := range c.servers {
			if traffic[n.name] > most {
				most, leader, label = traffic[n.name], n, fmt.Sprintf("%s (leader of %s)", n.name, strings.Join(leads[n.name], ", "))
			}
		}
		if leader == nil {
			return errors.New("no stream has one")
		}
		return nil
	})
	return leader, label, err
}

// direct ignores any proxy in the environment.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// fetch reads a JSON page. Any status but 200 is an error.
func fetch(ctx context.Context, url string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := direct.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(err, fmt.Errorf("%s: %s: %.300s", url, response.Status, body))
	}
	return json.Unmarshal(body, into)
}
