export { Stop } from "../control/stop.ts";
