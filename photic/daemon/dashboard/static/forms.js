import { ask, setToken } from "./api.js";
import { byId, element } from "./dom.js";

function openForm(title, help, fields, submit) {
  byId("form-title").textContent = title;
  byId("form-help").textContent = help;
  byId("form-error").textContent = "";
  byId("form-fields").replaceChildren(...fields);
  byId("form-close").onclick = () => byId("dialog").close();
  byId("form").onsubmit = async (event) => {
    event.preventDefault();
    try {
      await submit([...byId("form").querySelectorAll("input")]);
      byId("dialog").close();
    } catch (error) {
      byId("form-error").textContent = error.message;
    }
  };
  byId("dialog").showModal();
}

function field(title, help, properties) {
  return element("label", {}, element("span", {}, title), element("input", properties), element("small", { className: "muted" }, help));
}

export function askForToken() {
  const input = field("token", "", { type: "password", required: true });
  const help = "The buttons need the station's token. `photic status` prints an address that holds it.";
  openForm("Enter token", help, [input], ([token]) => setToken(token.value));
}

export function askForCommand(instrument, name, command) {
  const fields = command.arguments.map((argument) =>
    field(argument.name.replaceAll("-", " "), argument.help, {
      name: argument.name,
      ...(argument.is_flag
        ? { type: "checkbox", checked: Boolean(argument.default) }
        : { required: argument.required, placeholder: argument.default ?? "" }),
    }),
  );
  openForm(`${instrument}: ${name}`, command.help, fields, (inputs) => {
    const given = inputs.map((input) => [input.name, input.type === "checkbox" ? String(input.checked) : input.value]);
    const words = given.filter(([, value]) => value !== "").map(([key, value]) => `--${key}=${value}`);
    return ask({ op: "send", instrument, words: [name, ...words] });
  });
}
