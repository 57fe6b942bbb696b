package function

import (
	"fmt"
	"io"
	"net/http"
)

// Handle answers one call. To stream, flush with http.NewResponseController(w).
func Handle(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	name := string(body)
	if name == "" {
		name = r.URL.Query().Get("name")
	}
	if name == "" {
		name = "world"
	}
	fmt.Fprintf(w, "Hello, %s!\n", name)
}
