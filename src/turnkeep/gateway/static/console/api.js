// The operator API. Addresses are relative, so the console works under any path prefix.

const TIMEOUT_MS = 8000;
const STORED = `turnkeep-operator-token ${location.pathname}`;

export const session = {
  token: sessionStorage.getItem(STORED),
  onRefused() {},
  keep(typed) {
    this.token = typed.trim().replace(/^(Bearer\s+|TURNKEEP_OPERATOR_TOKEN=)/i, "").replace(/^(["'])(.*)\1$/, "$2");
    sessionStorage.setItem(STORED, this.token);
  },
  forget() {
    this.token = null;
    sessionStorage.removeItem(STORED);
  },
};

export function takeTokenFromAddress() {
  const [, token] = location.hash.match(/^#token=(.*)/) ?? [];
  if (token === undefined) return false;
  history.replaceState(null, "", location.pathname + location.search);
  // In a token, a plus is a plus and not a space.
  session.keep(new URLSearchParams(`token=${token.replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("token"));
  return true;
}

export async function call(method, path, { query = {}, body } = {}) {
  const { token } = session;
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  // A header cannot carry other characters. Without one the gateway answers 401, which is the truth.
  const headers = /^[ -~]+$/.test(token ?? "") ? { authorization: `Bearer ${token}` } : {};
  let response;
  try {
    response = await fetch(`api/operator/${path}?${search}`, {
      method,
      headers: body ? { ...headers, "content-type": "application/json" } : headers,
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
  } catch {
    const doubt = method === "GET" ? "" : " The change may or may not have been made.";
    throw new Error(`The gateway did not answer.${doubt}`);
  }
  if (response.status === 401 && token && token === session.token) session.onRefused();
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const error = answer?.error ?? { message: `The gateway answered HTTP ${response.status}.` };
  throw Object.assign(new Error(error.message), { candidates: error.candidates, status: response.status });
}

export const get = (path, query) => call("GET", path, { query });
