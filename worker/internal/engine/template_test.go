package engine

import (
	"testing"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
)

func TestTemplateFollowsImports(t *testing.T) {
	for _, c := range []struct {
		request schema.Request
		want    guest.Template
	}{
		{schema.Request{Code: "print('pandas')"}, guest.Plain},
		{schema.Request{Code: "import os, numpy as np"}, guest.Data},
		{schema.Request{Code: "from scipy import stats"}, guest.Data},
		{schema.Request{Code: "import lib", Files: []schema.InputFile{{Path: "lib.py", Text: "import pandas"}}}, guest.Data},
		{schema.Request{Code: "import os\nos.environ['OMP_NUM_THREADS'] = '2'\nimport numpy"}, guest.Plain},
		{schema.Request{Code: "import numpy", Warm: new(false)}, guest.Plain},
		{schema.Request{Code: "python3 -c 'import numpy'", Language: schema.Bash}, guest.Plain},
	} {
		if got := templateFor(c.request); got != c.want {
			t.Errorf("%q gets the %s template", c.request.Code, got)
		}
	}
}
