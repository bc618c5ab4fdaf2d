document.querySelector("h1").textContent = "first";
import.meta.hot.accept();
