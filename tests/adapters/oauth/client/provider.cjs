// npm's oidc-provider on loopback, with a user who agrees to everything. It prints its URL, then each grant.
const http = require("node:http");
const { generateKeyPairSync } = require("node:crypto");
const { Provider } = require("oidc-provider");

const server = http.createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const provider = new Provider(issuer, {
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    clientDefaults: { id_token_signed_response_alg: "ES256" },
    cookies: { keys: ["only for this test"] },
    findAccount: (ctx, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: () => ({
          scope: "read write",
          accessTokenFormat: "jwt",
          accessTokenTTL: 600,
          jwt: { sign: { alg: "ES256" } },
        }),
      },
    },
  });
  provider.on("grant.success", (ctx) => console.log("EVENT", ctx.oidc.params.grant_type));
  provider.on("grant.revoked", () => console.log("EVENT revoked"));
  const serve = provider.callback();
  server.on("request", async (request, response) => {
    if (!request.url.startsWith("/interaction/")) return serve(request, response);
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId: "grace", clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(params.resource, params.scope);
    const result = { login: { accountId: "grace" }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, result);
  });
  console.log("ISSUER", issuer);
});
