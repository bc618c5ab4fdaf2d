package e2bapi

import (
	"cmp"
	"math"
	"net/http"
	"strconv"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
)

func sandboxMetrics(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	start, badStart := strconv.ParseUint(cmp.Or(r.URL.Query().Get("start"), "0"), 10, 63)
	end, badEnd := strconv.ParseUint(cmp.Or(r.URL.Query().Get("end"), strconv.FormatInt(math.MaxInt64, 10)), 10, 63)
	if badStart != nil || badEnd != nil {
		return invalid("start and end must be whole seconds since 1970")
	}
	info, err := findSandbox(r.Context(), tenant, r.PathValue("id"))
	if err != nil {
		return err
	}
	samples, err := tenant.Usage(r.Context(), info.ID)
	if err != nil {
		return err
	}
	metrics, limits := []map[string]any{}, info.Limits
	for _, s := range samples {
		if at := uint64(s.At.Unix()); at >= start && at <= end {
			metrics = append(metrics, map[string]any{
				"timestamp": s.At, "timestampUnix": at, "cpuCount": math.Ceil(limits.CPUs), "cpuUsedPct": 100 * s.CPUs / limits.CPUs,
				"memUsed": s.MemoryBytes, "memTotal": limits.MemoryMB << 20, "memCache": 0, "diskUsed": s.DiskBytes, "diskTotal": limits.DiskMB << 20,
			})
		}
	}
	return doorhttp.WriteJSON(w, http.StatusOK, metrics)
}
