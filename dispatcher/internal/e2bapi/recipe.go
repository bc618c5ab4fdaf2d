package e2bapi

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	maxSteps = 500
	// usualPath lets our scripts work whatever PATH a template sets.
	usualPath = "PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin\n"
)

var (
	//go:embed scripts/profile.sh
	profileScript string
	//go:embed scripts/run.sh
	runScript string

	imagePattern = regexp.MustCompile(`^[A-Za-z0-9\[][A-Za-z0-9._:/@\[\]-]*$`)
)

// definition is a template as the SDKs send it.
type definition struct {
	FromImage    string `json:"fromImage"`
	FromTemplate string `json:"fromTemplate"`
	// Credentials are for FromImage's registry. They are never read.
	Credentials *empty `json:"fromImageRegistry"`
	Force       bool   `json:"force"`
	Steps       []step `json:"steps"`
	StartCmd    string `json:"startCmd"`
	ReadyCmd    string `json:"readyCmd"`
}

// recipe translates a template into a Dockerfile.
type recipe struct {
	dockerfile
	tenant door.Tenant
	// req has all but the Dockerfile.
	req schema.ImageRequest
	// account is that of the last set_user, and atHome is true until a set_workdir.
	account string
	atHome  bool
	// startAs is empty if there is no start or ready command.
	startAs string
}

// translate stops at the first fault, and leaves from at the step that has it.
func (r *recipe) translate(ctx context.Context, def definition) error {
	r.from = origin{"base", "FROM " + brief(cmp.Or(def.FromTemplate, def.FromImage))}
	if len(def.Steps) > maxSteps {
		return invalid("the template has %d steps, over %d; join some commands, or copy whole folders", len(def.Steps), maxSteps)
	}
	if err := r.begin(ctx, def); err != nil {
		return err
	}
	forced := slices.IndexFunc(def.Steps, func(s step) bool { return s.Force })
	r.req.NoCache = def.Force || forced == 0
	for i, s := range def.Steps {
		r.from = origin{strconv.Itoa(i + 1), s.title()}
		if i == forced && !r.req.NoCache {
			r.add("ARG E2B_BUILD=" + r.req.Labels[buildLabel]) // No later RUN has been run with this value.
		}
		if err := r.step(ctx, s); err != nil || r.err != nil {
			return cmp.Or(err, r.err)
		}
	}
	r.finish(def)
	r.req.Dockerfile = r.String()
	if strings.Contains(r.req.Dockerfile, "\nARG E2B_LF") {
		r.req.BuildArgs = lineBreaks
	}
	return r.err
}

func (r *recipe) begin(ctx context.Context, def definition) error {
	base, err := r.findBase(ctx, def)
	if err != nil {
		return err
	}
	if !imagePattern.MatchString(base.Name) || len(base.Name) > 1024 {
		return invalid("%.200q is no name of an image", base.Name)
	}
	r.account, r.atHome, r.startAs = userName, base.WorkDir == "" || base.Labels[homeLabel] != "", base.Labels[startLabel]
	if account := base.Labels[userLabel]; accountPattern.MatchString(account) {
		r.account = account
	}
	r.stage(base.Name, "AS e2b-steps")
	if base.Labels[buildLabel] == "" {
		r.script(root, `mkdir -p /etc/profile.d && printf %s "$1" >/etc/profile.d/00-e2b-path.sh`, profileScript)
	}
	if r.atHome {
		r.as(userName)
		r.add("WORKDIR", home)
	}
	return nil
}

// findBase gives only the name of an image that is not taken as a template. The build finds that, or refuses it.
func (r *recipe) findBase(ctx context.Context, def definition) (schema.Image, error) {
	switch {
	case (def.FromImage == "") == (def.FromTemplate == ""):
		return schema.Image{}, invalid("give one of fromImage and fromTemplate")
	case def.FromTemplate != "" && !parseReference(def.FromTemplate).isDefault():
		return findTemplate(ctx, r.tenant, def.FromTemplate)
	case def.FromImage != "" && schema.ImageName(strings.TrimPrefix(def.FromImage, "docker.io/")) != "e2bdev/base":
		return schema.Image{Name: def.FromImage}, nil
	}
	image, err := r.tenant.GetImage(ctx, "e2bdev/base")
	if def.FromTemplate != "" || wire.HasCode(err, schema.CodeNotFound) {
		image, err = r.tenant.GetImage(ctx, "")
	}
	if wire.HasCode(err, schema.CodeNotFound) {
		err = schema.Errorf(schema.CodeNotFound, "the fleet has no default image to build on; start its workers with --image, or name an image")
	}
	return schema.Image{Name: image.Name}, err
}

func (r *recipe) finish(def definition) {
	r.from = origin{"finalize", "Finishing the template"}
	if len(def.Steps) > 0 {
		r.script(root, usualPath+`find /home/user -xdev ! -user 1000 -exec chown -h 1000:1000 {} +`)
	}
	if def.StartCmd != "" || def.ReadyCmd != "" {
		r.startAs = r.account
		r.script(root, usualPath+`mkdir -p `+startFolder+` && folder=$PWD && cd `+startFolder+` && { [ "$5" != home ] || folder=; } && `+
			`printf %s "$1" >run && printf %s "$2" >start && printf %s "$3" >ready && printf %s "$4" >user && printf %s "$folder" >workdir`,
			runScript, def.StartCmd, cmp.Or(def.ReadyCmd, "sleep 20"), r.account, r.place())
	}
	if r.startAs != "" {
		// A stage of its own keeps what the commands write out of the image, where it would pass for a sandbox's own start.
		r.from.title = "Trying the start and ready commands"
		r.stage("e2b-steps AS e2b-trial")
		r.as(cmp.Or(string(starter(r.startAs)), userName))
		r.add("RUN", list(startArgv("try")...))
		r.stage("e2b-steps")
		r.add("COPY --from=e2b-trial", startFolder+"/run", startFolder+"/run")
	}
	labels := map[string]string{userLabel: r.account, startLabel: r.startAs}
	if r.atHome {
		labels[homeLabel] = "true"
	}
	maps.Copy(r.req.Labels, labels)
	maps.DeleteFunc(r.req.Labels, func(_, value string) bool { return value == "" })
}

// place tells a script where to work.
func (r *recipe) place() string {
	if r.atHome {
		return "home"
	}
	return "workdir"
}

// brief fits text on one line of a log.
func brief(text string) string {
	first, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if short := fmt.Sprintf("%.200s", first); short != first || rest != "" {
		return short + " ..."
	}
	return first
}
