"use strict";
SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#api",
  // With a validator, Swagger UI would send the document's address to an outside host.
  validatorUrl: null,
  // Colouring a long reply makes an element of every token, which freezes the page.
  syntaxHighlight: false,
});
