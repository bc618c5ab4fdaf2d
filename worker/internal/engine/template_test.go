package engine

import (
	"testing"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
)

func TestTemplateFollowsImports(t *testing.T) {
	for _, c := range []struct {
		request schema.Request
		want    forkserver.Template
	}{
		{schema.Request{Code: "print('pandas')"}, forkserver.Plain},
		{schema.Request{Code: "import os, numpy as np"}, forkserver.Data},
		{schema.Request{Code: "from scipy import stats"}, forkserver.Data},
		{schema.Request{Code: "import lib", Files: []schema.InputFile{{Path: "lib.py", Text: "import pandas"}}}, forkserver.Data},
		{schema.Request{Code: "import os\nos.environ['OMP_NUM_THREADS'] = '2'\nimport numpy"}, forkserver.Plain},
		{schema.Request{Code: "import numpy\nsetrlimit(resource.RLIMIT_STACK, (-1, -1))"}, forkserver.Data},
		{schema.Request{Code: "import numpy\nsetrlimit(9, (1, 1))"}, forkserver.Plain},
		{schema.Request{Code: "import numpy\nprlimit(0, kind, (1, 1))"}, forkserver.Plain},
		{schema.Request{Code: "import numpy", Files: []schema.InputFile{{Path: "guard.py", Text: "setrlimit(RLIMIT_DATA, x)"}}}, forkserver.Plain},
		{schema.Request{Code: "import numpy", Warm: new(false)}, forkserver.Plain},
		{schema.Request{Code: "python3 -c 'import numpy'", Language: schema.Bash}, forkserver.Plain},
	} {
		if got := templateFor(c.request); got != c.want {
			t.Errorf("%q gets the %s template", c.request.Code, got)
		}
	}
}
